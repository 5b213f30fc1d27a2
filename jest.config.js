/** These are the longest suites. `npm run test:slow` runs them, and `npm test` all the others. */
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
    'faults/held-back',
    'faults/second-copies',
    'faults/changing-subscriptions',
    'faults/changing-subscribers',
    'faults/late-steps',
    'faults/coincidences',
    'faults/overtaking-copies',
    'faults/several-changes',
    'faults/late-commits',
    'faults/redirected-copies',
    'faults/redirected-twins',
    'faults/no-false-copies',
    'faults/crashes',
    'faults/resent-commands',
    'faults/doubtful-discards',
    'faults/changing-stores',
    'faults/overtaken',
    'faults/discarded-copies',
    'faults/held-repeats',
    'reads/stored-state',
  ],
  ...['stories/aws-faults', 'stories/outages', 'serverless/scaling', 'cli/commands'],
  ...['stories/inbox', 'stories/control-table', 'cli/guides', 'local/loop', 'trees/trees'],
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
