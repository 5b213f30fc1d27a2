// One busy key, from its senders to its committed state.
import assert from 'node:assert/strict';
import { createClient } from '../../../lib/client';
import type { Client } from '../../../lib/client/client';
import { eachAtOnce } from '../../../lib/platform/async/locks';
import { connect } from '../../../lib/platform/aws/connect';
import { Delays, every } from '../../faults/kit';
import { awsAs, CONTEXT, QUIET, type Address } from '../harness/site';
import { applyDeposit, asMessage, bank, bodyOf, checkStates, uniform, type Deposit } from '../workload';
import { enqueue, FOREVER_MS, modelOf } from './model-site';

/** As many sends as `send --file` has under way. */
const AT_ONCE = 10_000;
const ROUTES = { routes: [{ type: '*', to: 'accounts' }] };
const Deposit = ({ body }, ctx) => void (ctx.state = applyDeposit(ctx.state, body));

const sendAll = (client: Client, sent: readonly Deposit[], withIds = false) =>
  eachAtOnce(sent, AT_ONCE, (one) =>
    client.send('Deposit', one.key, bodyOf(one), withIds ? { id: `${one.key}-${one.n}` } : {}),
  );

async function worldWith(handlers, nodes = 1) {
  const world = await modelOf(bank(16, ROUTES));
  for (let started = 0; started < nodes; started++)
    await world.startNode({ endpoint: 'accounts', aggregate: { name: 'account' }, handlers });
  await world.untilPlaced();
  await world.advance(5000);
  world.meter.reset();
  return world;
}

async function rateOf(world, commands: number, sending: Promise<unknown>) {
  const startedAt = world.now;
  await world.run(sending, FOREVER_MS);
  await world.untilIdle(FOREVER_MS);
  const { billedRequests, writeUnits, throttled } = world.meter.total();
  const rate = (commands * 1000) / (world.now - startedAt);
  return { rate, requests: billedRequests / commands, writeUnits: writeUnits / commands, throttled };
}

export async function oneKeyOnModel(commands: number, withIds: boolean) {
  const world = await worldWith({ Deposit });
  const sent = uniform(commands, 1);
  const figures = await rateOf(world, commands, sendAll(await world.startClient('sender'), sent, withIds));
  await world.run(checkStates(world.ports, sent), FOREVER_MS);
  return figures;
}

/** Each command of many keys has its handler send one to the same key. Only those are counted. */
export async function fanInOnModel(commands: number, keys: number, nodes: number) {
  const world = await worldWith(
    {
      Deposit: (_command, ctx) => void ((ctx.state = (ctx.state ?? 0) + 1), ctx.send('Count', 'shop')),
      Count: (_command, ctx) => void (ctx.state = (ctx.state ?? 0) + 1),
    },
    nodes,
  );
  const figures = await rateOf(world, commands, sendAll(await world.startClient('sender'), uniform(commands, keys)));
  assert.equal(world.inspect.state('account', 'shop'), commands);
  return figures;
}

/** One key's backlog is queued at once or sent by the client, and other keys get 200 commands a second meanwhile. */
export async function besideBacklogOnModel(commands: number, sender: 'plain' | 'client') {
  const delays = new Delays();
  const world = await worldWith({ Deposit, Other: delays.called });
  const sent = uniform(commands, 1);
  const startedAt = world.now;
  const messages = sender === 'plain' ? sent.map((one) => asMessage(one)) : [];
  enqueue(world, messages);
  const sending = sender === 'client' && sendAll(await world.startClient('sender'), sent);
  const stop = every(world, 5, (n) => delays.send(world, 'Other', `other-${n % 2000}`));
  while (world.inspect.state('account', sent[0].key)?.applied !== commands) await world.advance(100);
  const rate = (commands * 1000) / (world.now - startedAt);
  stop();
  await world.run(Promise.resolve(sending));
  await world.untilIdle(FOREVER_MS);
  await world.run(checkStates(world.ports, sent), FOREVER_MS);
  return { rate, longestMs: delays.percentileMs(1) };
}

/** Resolves once the emulators have all the commands. A plain sender keeps order by awaiting each one's send. */
export async function sendOneKey({ url, deployment }: Address, sent: readonly Deposit[], sender: 'plain' | 'client') {
  const options = { context: CONTEXT, aws: awsAs('sender', url) };
  if (sender === 'client') {
    const client = await createClient(options);
    return sendAll(client, sent).then(() => client.close());
  }
  const ports = connect(options, QUIET);
  for (const one of sent) assert.ok(!(await ports.queues.send(deployment.entryQueueUrl, [asMessage(one)]))[0]);
  ports.close();
}
