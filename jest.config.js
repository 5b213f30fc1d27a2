/** Each of these takes about half a minute or more. `npm run test:slow` runs them, and `npm test` all the others. */
const SLOW = [
  ...['install/install', 'cli/scripts', 'processes/processes', 'simulation/mutations'],
  ...['template/story', 'template/bank', 'template/rare-calls', 'template/sources'],
  ...[
    'faults/waiting',
    'faults/late-copies',
    'faults/long-parked',
    'faults/forgotten-ids',
    'faults/forwarded-repeats',
    'faults/lasting-ids',
    'faults/bulk-retry',
    'faults/outages',
    'faults/random-chains',
    'reads/stored-state',
  ],
  ...['stories/aws-faults', 'stories/outages', 'serverless/scaling', 'cli/commands'],
].map((name) => `<rootDir>/test/${name}.test.ts`);
/** These need Chromium, and `npm run test:browser` runs them. */
const BROWSER = '<rootDir>/test/browser/';
const script = process.env.npm_lifecycle_event;

module.exports = {
  roots: ['<rootDir>/test', '<rootDir>/examples'],
  testMatch: { 'test:slow': SLOW, 'test:browser': [`${BROWSER}*.test.ts`] }[script] ?? ['**/*.test.ts'],
  testPathIgnorePatterns: script === 'test' ? [...SLOW, BROWSER] : [],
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
