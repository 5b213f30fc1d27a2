// One stack lives through every test of this file, in order: deploy, both forwarding modes, a rollback, teardown.
// A second one sleeps and wakes beside it. That is mostly waiting, so the two take no longer than the first alone.
import { SNS } from '@aws-sdk/client-sns';
import { erase } from 'laneway/admin';
import { createClient } from 'laneway/client';
import { ask } from '../../lib/admin/ask';
import { discard } from '../../lib/admin/discard';
import { selectParked } from '../../lib/admin/failures';
import { dropRedirect, putRedirect } from '../../lib/admin/redirects';
import { correctBody } from '../../lib/admin/correct';
import { retry } from '../../lib/admin/retry';
import { setState } from '../../lib/admin/state';
import { readStatus } from '../../lib/admin/status';
import { cancelTimers } from '../../lib/admin/timers';
import { askToWatch } from '../../lib/cluster/view-store';
import { connect } from '../../lib/platform/aws/connect';
import { readTable } from '../../lib/routing/table-store';
import { readStates } from '../../lib/state/store';
import { Account } from './account';
import { environmentsThatWork, missingLogFields, missingMetrics, sparePermissions } from './audit';
import { synthesize, synthesizeSleeper } from './context';
import { SleepStory } from './sleep-story';
import { DeployedStack } from './stack';

jest.setTimeout(150_000);

const ACTOR = { who: 'the story' };
/** Too large to be stored within a parked record. */
const padding = 'x'.repeat(20_000);
const upTo = (count) => Array.from({ length: count }, (_, index) => index + 1);

/** Permissions for what the story cannot bring about at will. */
const SELDOM_NEEDED = [
  // For a key with many commands, and for a request that repeats a rejected command.
  'node dynamodb:DeleteItem ids#*',
  'node dynamodb:GetItem rejected',
  'node dynamodb:PutItem ids#*',
  'node dynamodb:Query ids#*',
  // To give back a message that failed, or that came as its receiver was stopping.
  ...['Forwarder', 'Router'].map((role) => `${role} sqs:ChangeMessageVisibility Entry`),
  'Redrive sqs:ChangeMessageVisibility Retry',
  'Router sqs:ChangeMessageVisibility lanes',
  // For a run that a lane's owner is cut off in, and for a marker in a lane that the leader drains.
  ...['node', 'Router'].flatMap((role) => [`${role} dynamodb:GetItem note#*`, `${role} dynamodb:PutItem note#*`]),
  ...['node', 'Router'].map((role) => `${role} dynamodb:Query note#*`),
  'Router dynamodb:PutItem release#*',
  // To finish the outbox of a command that is discarded or erased after it had committed.
  ...['Operate', 'Erase'].map((role) => `${role} dynamodb:PutItem rejected`),
  'Erase sns:Publish Table-events.fifo',
  // To find that the mapping forwards nothing, which the router looks for only a minute after the last command.
  'Router sqs:GetQueueAttributes Entry',
  // For a command that has been parked for a day.
  ...['Query state#*', 'Query ids#*', 'PutItem rejected'].map((call) => `Router dynamodb:${call}`),
  'Router sns:Publish Table-events.fifo',
  // For a delayed command that is set again after an operator has cancelled it.
  ...['Query', 'PutItem'].map((action) => `Forwarder dynamodb:${action} note#*`),
  // For a pack that could be forwarded only in part, and to pack the events of an outbox that its node has left.
  ...['Forwarder', 'Router'].flatMap((role) => [`${role} dynamodb:GetItem pack#*`, `${role} dynamodb:PutItem pack#*`]),
  ...['Router', 'Erase'].map((role) => `${role} sns:ListSubscriptionsByTopic Table-events.fifo`),
  // To withdraw a request that no leader answers.
  ...['Operate', 'Erase'].map((role) => `${role} dynamodb:DeleteItem request`),
  // To erase a key with many commands, and one with a stored outbox.
  'Erase dynamodb:PutItem ids#*',
  'Erase dynamodb:PutItem payload#*',
];

let assemblies, account, stack, context, client, operator, reader;
const sleeper = new SleepStory();
/** By name, how each of its steps ends. */
const sleeperSteps = new Map();

const role = (name) => stack.find('AWS::IAM::Role', name).id;
const look = (...args) => account.laneway(role('Read'), context, ...args);
const eventually = (check) => account.eventually(check);
const journalOf = async (key) => JSON.parse((await readStates(operator, key)).get('journal') ?? '[]');
const untilJournal = (key, entries) => eventually(async () => expect(await journalOf(key)).toEqual(entries));
const request = (type, key, body = {}, options = {}) =>
  client.request(type, key, body, { timeoutMs: 60_000, ...options });
const lanes = () =>
  stack
    .all('AWS::SQS::Queue')
    .filter(({ id }) => id.includes('Lanes'))
    .map(({ made }) => made.Ref);
const queuesLeft = async () => (await account.sqs.listQueues({})).QueueUrls ?? [];

async function parked(key) {
  const records = [];
  for await (const { value } of selectParked(operator, { key })) records.push(value.status);
  return records;
}

async function takeFrom(queue) {
  const QueueUrl = stack.find('AWS::SQS::Queue', queue).made.Ref;
  return eventually(async () => {
    const {
      Messages: [{ Body, ReceiptHandle }],
    } = await account.sqs.receiveMessage({ QueueUrl });
    await account.sqs.deleteMessage({ QueueUrl, ReceiptHandle });
    return JSON.parse(Body);
  });
}

function untilAllSeatsWork() {
  return eventually(async () => {
    const { leader, routers, nodes: all } = await readStatus(reader);
    const nodes = all.filter(({ name }) => !name.endsWith('-caretaker'));
    expect(leader).toMatch(/^router-/);
    expect([...routers, ...nodes].map(({ name }) => name).sort()).toEqual([
      'main-1',
      'main-2',
      'router-1',
      'router-2',
      'spare-1',
    ]);
    expect(nodes.flatMap((node) => node.lanes).length).toBeGreaterThanOrEqual(4);
  });
}

async function failOver(mode) {
  const keys = upTo(8).map((index) => `${mode}-failover-${index}`);
  const sendAll = (numbers) => Promise.all(numbers.flatMap((n) => keys.map((key) => client.send('Add', key, { n }))));
  const { leader, nodes } = await readStatus(reader);
  const owner = nodes.find((node) => node.endpoint === 'main' && node.lanes.length > 0);
  await sendAll([1, 2, 3]);
  expect(stack.function('main').crash(owner.name)).toBeGreaterThan(0);
  expect(stack.function('StoryRouter').crash(leader)).toBeGreaterThan(0);
  await sendAll([4, 5, 6]);
  for (const key of keys) await untilJournal(key, upTo(6));
}

function story(mode) {
  it('answers requests, with binary attributes and the trace header intact', async () => {
    const key = `${mode}-request`;
    expect(await request('Refuse', key)).toMatchObject({ status: 'rejected', reason: 'not today' });
    expect(await request('Pass', key, { n: 1, to: 'spare' })).toMatchObject({ status: 'handled', value: 'spare' });
    const attributes = { tag: Uint8Array.of(0, 255, 7) };
    const traceHeader = 'Root=1-5759e988-bd862e3fe1be46a994272793;Sampled=1';
    expect((await request('Echo', key, {}, { attributes, traceHeader })).value).toEqual({
      tag: [0, 255, 7],
      traceHeader,
    });
    expect((await look('explain', key)).state).toEqual({ journal: [1] });
  });

  it('goes on when a heartbeat is received a second time', async () => {
    for (const inbox of stack.all('AWS::SQS::Queue').filter(({ id }) => id.includes('Inbox'))) {
      const peek = () => account.sqs.receiveMessage({ QueueUrl: inbox.made.Ref, VisibilityTimeout: 0 });
      await eventually(async () => expect((await peek()).Messages).toHaveLength(1));
    }
    await untilAllSeatsWork();
  });

  it('carries a command that is too large for a lane message', async () => {
    await client.send('Add', `${mode}-large`, { n: 1, quotes: '"'.repeat(400_000) });
    await untilJournal(`${mode}-large`, [1]);
  });

  it('brings events from handlers, clients and outside publishers to endpoints and outside queues', async () => {
    const key = `${mode}-event`;
    await client.send('Announce', key, { n: 1 });
    await untilJournal(key, [1]);
    await client.publish('Unheard', key, { n: 0 });
    await client.publish('Announced', key, { n: 2 });
    const sns = new SNS(account.optionsOf(role('Publish')));
    await sns.publish({
      TopicArn: stack.output('StoryEventsTopicArn'),
      Message: '{"n":3}',
      MessageGroupId: key,
      MessageDeduplicationId: key,
      MessageAttributes: { type: { DataType: 'String', StringValue: 'Announced' } },
    });
    sns.destroy();
    await untilJournal(key, [1, 2, 3]);
    for (const n of upTo(3)) expect(await takeFrom('Audit')).toEqual({ n });
  });

  it("packs a key's waiting commands, and asks whether it may pack events", async () => {
    const key = `${mode}-packs`;
    await Promise.all(upTo(200).map((n) => client.send('Add', key, { n })));
    await Promise.all(upTo(20).map((n) => client.publish('Unheard', key, { n })));
    await client.send('Scatter', key, { sent: upTo(200), published: upTo(20) });
    await untilJournal(key, upTo(200));
    await untilJournal(`${key}-sent`, upTo(200));
  });

  it('fires timers and delayed commands, which a reader can list and an operator can cancel', async () => {
    const key = `${mode}-timer`;
    await client.send('Add', key, { n: 0 }, { afterMs: 3_600_000 });
    await client.send('Later', key, { n: 0, afterMs: 3_600_000 });
    await eventually(async () => expect(await look('timers', '--key', key)).toHaveLength(2));
    expect(await cancelTimers(operator, ACTOR, { key, name: 'later' })).toMatchObject({ cancelled: 1 });
    await client.send('Later', key, { n: 1, afterMs: 300 });
    await untilJournal(key, [1]);
  });

  it('sends to an existing queue', async () => {
    await client.send('Print', mode, { mode });
    expect(await takeFrom('Legacy')).toEqual({ mode });
  });

  it("does not let Lambda's loop detection cut a chain of 20 commands", async () => {
    await client.send('Link', `${mode}-chain`, { n: 1 });
    await untilJournal(`${mode}-chain`, upTo(20));
  });

  it('parks a failure with its followers, and runs them in order after a redirect', async () => {
    const key = `${mode}-poison`;
    const poison = { n: 1, worksAt: 'spare', slowMs: 1500, padding };
    expect(await request('Fragile', key, poison)).toMatchObject({ status: 'parked' });
    await client.send('Add', key, { n: 2 });
    await eventually(async () => expect(await parked(key)).toEqual(['failed', 'waiting']));
    expect(await look('failures', '--key', key)).toMatchObject([{ type: 'Fragile' }, { type: 'Add' }]);
    await putRedirect(operator, ACTOR, { from: 'main', to: 'spare' });
    await retry(operator, ACTOR, { key });
    await untilJournal(key, [1, 2]);
    await eventually(async () => expect(await parked(key)).toEqual([]));
    await dropRedirect(operator, ACTOR, 'main');
  });

  it('parks what it cannot route, for an operator to correct or discard', async () => {
    const key = `${mode}-unroutable`;
    expect(await request('Unknown', key, { padding })).toMatchObject({ status: 'parked' });
    expect(await discard(operator, ACTOR, { key })).toMatchObject({ discarded: 1 });

    const ids = { MessageGroupId: key, MessageDeduplicationId: key };
    await account.sqs.sendMessage({ QueueUrl: stack.output('StoryEntryQueueUrl'), MessageBody: padding, ...ids });
    await eventually(async () => expect(await parked(key)).toEqual(['failed']));
    await correctBody(operator, ACTOR, { key }, JSON.stringify({ type: 'Add', n: 1, padding }));
    await retry(operator, ACTOR, { key });
    await untilJournal(key, [1]);
    await eventually(async () => expect(await parked(key)).toEqual([]));
  });

  it('lets a reader list state, an operator set it, and an eraser erase a held key', async () => {
    const key = `${mode}-erased`;
    await request('Later', key, { n: 1, afterMs: 3_600_000 });
    await request('Refuse', key);
    expect(await setState(operator, ACTOR, 'journal', { key, state: '[7]' })).toMatchObject({ version: 1 });
    expect(await look('state', 'list', 'journal')).toContainEqual({ key });
    await request('Fragile', key, { padding });
    const erased = { states: 1, timers: 1, parked: 1, rejections: 1, payloads: 1, complete: true };
    expect(await erase(key, stack.as('Erase'))).toMatchObject(erased);
  });

  it('moves a handler and moves it back, in order', async () => {
    const key = `${mode}-move`;
    let n = 0;
    for (const to of ['spare', 'main']) {
      await client.send('Roam', key, { n: ++n });
      await ask(operator, ACTOR, { kind: 'move', types: ['Roam'], to, split: true });
      await eventually(async () => expect(await request('Roam', key, { n: ++n })).toMatchObject({ value: to }));
    }
    expect(await journalOf(key)).toEqual(upTo(n));
  });
}

function startSleeper() {
  let last = Promise.resolve();
  for (const [name, step] of Object.entries(sleeper.steps)) {
    last = last.then(() => step(assemblies.sleeper));
    // Its test reports the failure, later.
    last.catch(() => {});
    sleeperSteps.set(name, last);
  }
}

beforeAll(async () => {
  // A synth blocks this process, and with it the gateway, for longer than a lease.
  assemblies = {
    first: synthesize({ orphan: true }),
    withoutOrphan: synthesize(),
    parallel: synthesize({ forwarding: 'parallel', lanes: 4 }),
    rolledBack: synthesize({ memorySize: 512 }),
    sleeper: synthesizeSleeper(),
  };
  account = Object.assign(await Account.open(), { ticks: false });
  stack = new DeployedStack(account, 'Test');
  await stack.deploy(assemblies.first);
  context = stack.output('StoryContext');
  client = await createClient(stack.as('Send'));
  [operator, reader] = ['Operate', 'Read'].map((name) => connect(stack.as(name), console));
});

afterEach(() => expect(account.iam.denied.splice(0)).toEqual([]));

afterAll(async () => {
  await client?.close();
  for (const connection of [operator, reader]) connection?.close();
  await Promise.all([account?.close(), sleeper.close()]);
});

describe('a new stack, with the leader forwarding', () => {
  it('has its routers and nodes at work before any schedule has fired', () =>
    untilAllSeatsWork().finally(() => {
      account.ticks = true;
      startSleeper();
    }));

  it('has reserved concurrency for its routers', () => expect(stack.function('StoryRouter').reserved).toBe(11));

  it('denies a sender the state, and lets a reader watch but change nothing', async () => {
    const sender = connect(stack.as('Send'), console);
    await expect(readStates(sender, 'any')).rejects.toThrow('not authorized');
    await askToWatch(reader);
    await expect(ask(reader, ACTOR, { kind: 'pause', endpoint: 'main' })).rejects.toThrow('not authorized');
    expect(account.iam.denied.splice(0).map(({ action }) => action)).toEqual(['dynamodb:Query', 'dynamodb:PutItem']);
    sender.close();
  });

  it('lets client.state through on its own grant alone, which cannot send', async () => {
    const [sender, stateReader] = await Promise.all(['Send', 'ReadState'].map((name) => createClient(stack.as(name))));
    expect(await stateReader.state('journal', 'any')).toBeUndefined();
    await expect(sender.state('journal', 'any')).rejects.toThrow('not authorized');
    await expect(stateReader.send('Any', 'any')).rejects.toThrow('not authorized');
    const denied = account.iam.denied.splice(0).map(({ action }) => action);
    expect(denied).toEqual(['dynamodb:GetItem', 'sqs:SendMessage', 'kms:GenerateDataKey']);
    await Promise.all([sender.close(), stateReader.close()]);
  });

  it('logs why a call of a router has failed', async () => {
    account.gateway.refuseOnce(role('StoryRouter'), 'sns:Publish');
    const errors = () => stack.function('StoryRouter').lines.map(({ error }) => error);
    await eventually(() => expect(errors()).toContainEqual(expect.stringMatching(/refused this once/)));
  });

  it('loses nothing when a node and the leader crash', () => failOver('leader'));

  it('keeps the lane of an endpoint that a deploy removes', async () => {
    const before = lanes();
    await client.send('Forgotten', 'orphan', { n: 1 });
    const QueueUrl = stack.find('AWS::SQS::Queue', 'StoryResourcesLanesorphan').made.Ref;
    await eventually(async () => {
      const { Attributes } = await account.sqs.getQueueAttributes({ QueueUrl, AttributeNames: ['All'] });
      expect(Attributes.ApproximateNumberOfMessages).toBe('1');
    });
    await stack.deploy(assemblies.withoutOrphan);
    expect(lanes()).not.toContain(QueueUrl);
    expect(await queuesLeft()).toEqual(expect.arrayContaining(before));
  });

  story('leader');
});

describe('after a deploy that switches to parallel forwarding and adds lanes', () => {
  it('has kept the order of what was sent meanwhile', async () => {
    let [deployed, sent] = [false, 0];
    const deploy = stack.deploy(assemblies.parallel).finally(() => (deployed = true));
    const switched = async () => (await readTable(operator)).value.deployment.config.forwarding === 'parallel';
    while (!deployed || !(await switched())) await client.send('Add', 'switch', { n: ++sent });
    await deploy;
    await untilJournal('switch', upTo(sent));
  });

  story('parallel');

  it('has filled the seats of the crashed shifts', untilAllSeatsWork);

  it("has parked what was in the removed endpoint's lane", async () => {
    await eventually(async () => expect(await parked('orphan')).toEqual(['failed']));
  });

  it('loses nothing when a node and the leader crash', () => failOver('parallel'));
});

describe('after a rollback that removes lanes and the forwarder, and replaces running code', () => {
  it('handles what the removed lanes held, before what came later', async () => {
    const keys = upTo(16).map((index) => `rollback-${index}`);
    const shifts = () => ['StoryRouter', 'main', 'spare'].flatMap((name) => [...stack.function(name).running]);
    const before = shifts();
    await ask(operator, ACTOR, { kind: 'pause', endpoint: 'main' });
    await Promise.all(keys.map((key) => client.send('Add', key, { n: 1 })));
    const QueueUrl = lanes().find((url) => url.includes('Lanesmain3'));
    await eventually(async () => {
      const { Attributes } = await account.sqs.getQueueAttributes({ QueueUrl, AttributeNames: ['All'] });
      expect(Number(Attributes.ApproximateNumberOfMessages)).toBeGreaterThan(0);
    });

    // Until the leader has read the new config it may ask for the mapping, whose grant goes at the end of the deploy.
    account.iam.tolerated.add('lambda:GetEventSourceMapping');
    await stack.deploy(assemblies.rolledBack);
    await Promise.all(keys.map((key) => client.send('Add', key, { n: 2 })));
    await eventually(() => expect(shifts().filter((shift) => before.includes(shift))).toHaveLength(0));
    await ask(operator, ACTOR, { kind: 'resume', endpoint: 'main' });
    for (const key of keys) await untilJournal(key, [1, 2]);
  });
});

describe('in all that time', () => {
  it('no function has failed', () => {
    expect([...account.functions.values()].flatMap((fn) => fn.errors)).toEqual([]);
  });

  it('each metric and log field that a widget or alarm names has been emitted', () => {
    // These are sent only while they are not zero. The stack that sleeps shows the first two.
    expect(missingMetrics(stack).filter((name) => !/ (Asleep|Backlog|MissingStandbys) /.test(name))).toEqual([]);
    expect(missingLogFields(stack)).toEqual([]);
  });

  it('no function could have worked without any one of its environment variables', async () => {
    expect(await environmentsThatWork(account)).toEqual([]);
  });
});

describe('meanwhile, a stack with the defaults', () => {
  it.each(Object.keys(sleeper.steps))('%s', (name) => expect(sleeperSteps.get(name)).resolves.toBeUndefined());
});

describe('when the stack is destroyed', () => {
  it('ends every shift, and leaves only the lanes that earlier deploys removed', async () => {
    await stack.destroy();
    const left = (await queuesLeft()).map((url) => /Lanes([a-z]+\d)/.exec(url)?.[1] ?? url);
    expect(left.sort()).toEqual(['main2', 'main3', 'orphan0']);
    expect((await account.dynamodb.listTables({})).TableNames).toEqual([]);
  });

  it('the story would have failed without any one permission, but for these', () => {
    const spare = sparePermissions([account.iam, sleeper.account.iam]);
    // An operator also has a reader's and a sender's grants, which those roles put to the test.
    const inherited =
      /^Operate (sqs:GetQueueAttributes|\S+ (watch|deployment|packing|Entry|Table-events.fifo)$|dynamodb:(GetItem|Query) result)/;
    // It has an eraser's too, and an eraser has a reader's.
    const erasing =
      /^Operate dynamodb:(Scan|DeleteItem (rejected|result)|PutItem ids)|^Erase (sqs:GetQueueAttributes|\S+ watch)/;
    const isExcused = (name) => inherited.test(name) || erasing.test(name) || SELDOM_NEEDED.includes(name);
    expect(spare.filter((name) => !isExcused(name))).toEqual([]);
  });
});
