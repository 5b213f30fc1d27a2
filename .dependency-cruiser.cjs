// The rules for imports, which `npm run lint` checks. Imports of types count too.

/** The folders of lib/, lowest first. A folder may import only from the lines above its own, so folders form no cycle. */
const LAYERS = [
  ['protocol', 'text'],
  ['platform', 'config'],
  ['routing'],
  ['cluster', 'messaging'],
  ['parking', 'state', 'timers', 'scaling', 'sources'],
  ['lanes'],
  ['hosting/lambda'],
  ['node', 'router', 'client'],
  ['admin'],
  ['testing', 'hosting/local', 'console'],
  ['cli', 'cdk'],
];

/** The files and folders of lib/ that only decide. Add a file here when it takes its time and its data as arguments. */
const DECISIONS = [
  'protocol/',
  'text/',
  'config/',
  'routing/(fence|generations|groups|key-lanes|moves|overrides|park-orders|refusals|requests|rivals|rules|same-store|steering|subscriptions).ts',
  'cluster/(hidden-messages|lane-assignment|lease|membership|outages|ownership|placement|strain|turns|upgrade).ts',
  'scaling/(damper|endpoints|load|mode|node-count|plan|rest|seats|shortage|traffic).ts',
  'parking/(chain|diversions|redirects).ts',
  'state/(bookkeeping|expiry|id-log|tombstone).ts',
  'timers/(named|schedule).ts',
  'sources/convert.ts',
  'lanes/drain-evidence.ts',
  'node/retry/(attempts|outage|thrown).ts',
  'router/reporting/(held-back|send-chains|tally).ts',
];

const inLib = (...folders) => `^lib/(${folders.join('|')})/`;
const inPackage = (...names) => `(^|/)node_modules/(${names.join('|')})/`;
const decisions = DECISIONS.map((path) => `^lib/${path}`);

const layerRules = LAYERS.flatMap((layer, index) =>
  layer.map((folder) => ({
    name: `layer-of-${folder.replace('/', '-')}`,
    comment: `lib/${folder} may import only from lower layers. Move what both sides need to a lower one.`,
    from: { path: inLib(folder) },
    to: { path: '^(lib|lambdas|examples|test)/', pathNot: inLib(folder, ...LAYERS.slice(0, index).flat()) },
  })),
);

const rules = [
  {
    name: 'no-cycles',
    comment: 'These files import each other. Move what they share to a file of its own.',
    from: {},
    to: { circular: true },
  },
  ...layerRules,
  {
    name: 'every-folder-has-a-layer',
    comment: 'Add the new folder to LAYERS in .dependency-cruiser.cjs.',
    from: { path: '^lib/', pathNot: inLib(...LAYERS.flat()) },
    to: {},
  },
  {
    name: 'router-runs-no-handlers',
    comment: 'A router runs no handlers, and only reads bookkeeping. What it shares with nodes belongs in lib/lanes.',
    from: { path: inLib('router') },
    to: {
      path: inLib('node', 'state'),
      pathNot: '^lib/state/(bookkeeping|expiry|id-[a-z]+|outbox-index|store)\\.ts$',
      reachable: true,
    },
  },
  {
    name: 'command-goes-through-admin',
    comment: 'The command and the console read and change a context through lib/admin, so that they share each rule.',
    from: { path: inLib('cli', 'console') },
    to: {
      path: [
        inLib('platform/store', 'routing', 'cluster', 'messaging', 'parking', 'state', 'timers', 'lanes'),
        'store\\.ts$',
      ],
      pathNot: decisions,
    },
  },
  {
    name: 'page-libraries-only-in-the-page',
    comment: 'These are bundled into the page of the console. They are not installed with the package.',
    from: { pathNot: inLib('console/ui') },
    to: {
      path: [inLib('console/ui'), inPackage('react', 'react-dom', '@tanstack', 'uplot', 'wouter', 'lucide-react')],
    },
  },
  {
    name: 'cdk-only-in-cdk',
    comment: 'The CDK is an optional peer dependency, which nodes, clients and the command must run without.',
    from: { pathNot: inLib('cdk') },
    to: { path: inPackage('aws-cdk-lib', 'constructs') },
  },
  {
    name: 'aws-sdk-only-behind-ports',
    comment: 'Reach AWS through the ports, so that the code also runs on the model.',
    from: { pathNot: inLib('platform/aws', 'hosting') },
    to: { path: inPackage('@aws-sdk') },
  },
  {
    name: 'testing-needs-no-aws',
    comment: "Users' tests should not have to load the AWS SDK.",
    from: { path: inLib('testing') },
    to: { path: inPackage('@aws-sdk', '@smithy'), reachable: true },
  },
  {
    name: 'decisions-are-pure',
    comment: 'A decision does no I/O. Let its caller read and write, and pass the values in.',
    from: { path: decisions },
    to: { path: '^lib/platform/ports\\.ts$', reachable: true },
  },
  {
    name: 'imports-resolve',
    comment: 'The other rules cannot judge an import that leads nowhere.',
    from: {},
    to: { couldNotResolve: true },
  },
];

module.exports = {
  forbidden: rules.map((rule) => ({ severity: 'error', ...rule })),
  options: {
    tsPreCompilationDeps: true,
    doNotFollow: { path: 'node_modules' },
    enhancedResolveOptions: { exportsFields: ['exports'], conditionNames: ['node', 'require', 'import', 'types'] },
  },
};
