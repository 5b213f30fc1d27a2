module.exports = {
  roots: ['<rootDir>/test', '<rootDir>/examples'],
  testMatch: ['**/*.test.ts'],
  testEnvironment: '<rootDir>/test/support/environment.cjs',
  setupFiles: ['<rootDir>/test/support/offline.ts'],
  transform: { '\\.ts$': ['@swc/jest', { jsc: { target: 'es2023', parser: { syntax: 'typescript' } } }] },
  transformIgnorePatterns: ['/node_modules/', '/dist/'],
  moduleNameMapper: {
    '^laneway/admin$': '<rootDir>/lib/admin/public.ts',
    '^laneway/(cdk|node|client|testing)$': '<rootDir>/lib/$1/index.ts',
  },
  testTimeout: 60_000,
  maxWorkers: 2,
};
