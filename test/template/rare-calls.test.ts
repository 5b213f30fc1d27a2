// The story follows the common paths. The simulation's faults reach the rare ones, which need their permissions too.
import * as needs from '../../lib/cdk/needs';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { ARCHIVE_FLOOD, firstSeeds } from '../simulation/plan';
import { Simulation } from '../simulation/simulation';

jest.setTimeout(300_000);

const SEEDS = new Set([
  ...firstSeeds(20, () => true),
  ...firstSeeds(2, ({ floods }) => floods.includes(ARCHIVE_FLOOD)),
]);

/** Calls that the story never makes, so these seeds must. */
const MUST_BE_MET = [
  'node PutItem ids#',
  'node Query ids#',
  'node DeleteItem ids#',
  'node PutItem rejected',
  'node GetItem rejected',
  'node Query note#',
  'node GetItem packing',
  'sender GetItem packing',
  'sender ListSubscriptionsByTopic events',
  'node Query result# mailbox#',
];
const ACTIONS = {
  get: 'GetItem',
  query: 'Query',
  put: 'PutItem',
  deleteItem: 'DeleteItem',
  send: 'SendMessage',
  receive: 'ReceiveMessage',
  delete: 'DeleteMessage',
  setVisibility: 'ChangeMessageVisibility',
  depth: 'GetQueueAttributes',
  publish: 'Publish',
  listSubscribers: 'ListSubscriptionsByTopic',
  invoke: 'InvokeFunction',
  getMapping: 'GetEventSourceMapping',
  switchMapping: 'UpdateEventSourceMapping',
};
/** These are in the functions' own policies and in the mapping's, and not among a role's needs. */
const ON_LAMBDA = [
  ...['router', 'forwarder'].flatMap((role) => [`${role} InvokeFunction router`, `${role} InvokeFunction nodes`]),
  ...needs.SWITCH_MAPPING.map((action) => `router ${action.replace('lambda:', '')} entry`),
];
/** Each resource stands as the first word of its name in the model. */
const RESOURCES = {
  ...Object.fromEntries(['entry', 'retry', 'control', 'events'].map((name) => [name, name])),
  inboxes: ['inbox'],
  externalQueues: ['external'],
};

function describeNeeds(role: string, { table, queues = [], lanes, topics = [] }): string[] {
  const pairs = (actions, targets) =>
    actions.flatMap((action) => targets.map((target) => `${role} ${action} ${target}`));
  return [
    ...Object.entries(table).flatMap(([action, names]) =>
      pairs(
        [action],
        names.map((name) => PARTITIONS[name]),
      ),
    ),
    ...queues.flatMap(([actions, targets]) => pairs(actions, targets)),
    ...pairs(lanes?.actions ?? [], ['lane']),
    ...pairs(['Publish'], topics),
    ...pairs(['ListSubscriptionsByTopic'], topics.includes('events') ? ['events'] : []),
  ];
}

function grantedTo(role: string): string[] {
  const inLambda = { node: [needs.shifts(''), needs.lambdaNode()], router: [needs.shifts('')] };
  return [needs[role](RESOURCES), ...(inLambda[role] ?? [])].flatMap((each) => describeNeeds(role, each));
}

function describeCall({ process: { name }, service, operation, target }): string {
  const role = name === 'client' ? 'sender' : (/^(router|forwarder|redrive)\b/.exec(name)?.[0] ?? 'node');
  const what = service === 'DynamoDB' ? /^[^#]+#?( mailbox#)?/.exec(target)[0] : /([a-z]+)[^/:]*$/.exec(target)[1];
  return `${role} ${ACTIONS[operation]} ${what}`;
}

it('no call in the simulation lacks its permission', async () => {
  const calls = new Set<string>();
  for (const seed of SEEDS) {
    const simulation = new Simulation(seed);
    simulation.world.network.observers.add((call) => call.process.sheltered || calls.add(describeCall(call)));
    await simulation.run();
  }
  const roles = ['sender', 'node', 'router', 'forwarder', 'redrive'];
  const granted = [...roles.flatMap(grantedTo), ...ON_LAMBDA];
  // A grant on results covers mailboxes, and `own#` stands for a store of the user's own.
  const isGranted = (call) => granted.includes(call) || granted.includes(call.replace(' mailbox#', ''));
  expect([...calls].filter((call) => !isGranted(call) && !call.endsWith(' own#'))).toEqual([]);
  expect([...calls]).toEqual(expect.arrayContaining(MUST_BE_MET));
  expect(new Set([...calls].map((call) => call.split(' ')[0]))).toEqual(new Set(roles));
});
