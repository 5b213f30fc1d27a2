// A client gives the id of one transaction to everything that comes of it.
import { discard } from '../../lib/admin/discard';
import { listRejections } from '../../lib/messaging/results';
import { Rejected } from '../../lib/node';
import { OPERATOR } from '../stories/kit';
import { configOf, counter, notesOf, settle, start, untilFailed } from './small-contexts';

const TYPES = ['Paid', 'Placed', 'Shipped'];
const forAll = (handler) => Object.fromEntries(TYPES.map((type) => [type, handler]));
const note = ({ type }, ctx) => void (ctx.state = [...(ctx.state ?? []), type]);
const SHOP = { endpoint: 'c', aggregate: { name: 'shop' }, handlers: forAll(note) };
const CONFIG = configOf('abc', { Other: 'a' }, { subscriptions: forAll(['a']) });
const passing = (endpoint, to, name?) => ({
  endpoint,
  aggregate: name && { name },
  handlers: forAll(({ type }, ctx) => ctx.forward(to(type))),
});

/** The first burst has the client read the packing notice. The events of the second share a pack, and so a time. */
async function publishPacked(world) {
  await world.advance(10_000);
  for (const key of ['earlier', 'k']) {
    const idOf = (type) => (key === 'k' ? 'tx' : type);
    await world.withClient((client) =>
      Promise.all(TYPES.map((type) => client.publish(type, key, {}, { id: idOf(type) }))),
    );
    await world.advance(500);
  }
}

describe('events of three types with one id', () => {
  it('are each applied behind an aggregate and a relay', async () => {
    const world = await start([passing('a', () => 'b', 'front'), passing('b', () => 'c'), SHOP], CONFIG);
    await publishPacked(world);
    await settle(world);
    expect(notesOf(world)).toEqual([TYPES, []]);
  });

  it('are each applied behind a gateway, when they are published in one millisecond', async () => {
    const world = await start([passing('a', () => 'c'), SHOP], CONFIG, { latencyMs: 10 });
    const clients = await Promise.all(TYPES.map((type) => world.startClient(type)));
    await world.run(Promise.all(TYPES.map((type, n) => clients[n].publish(type, 'k', {}, { id: 'tx' }))));
    await settle(world);
    expect(notesOf(world)).toEqual([TYPES, []]);
  });

  it('lose only the one that is discarded', async () => {
    const failing = {
      endpoint: 'b',
      aggregate: { name: 'pay' },
      handlers: { Paid: ({ key }) => key === 'k' && JSON.parse('') },
    };
    const world = await start([passing('a', (type) => (type === 'Paid' ? 'b' : 'c'), 'front'), failing, SHOP], CONFIG);
    await world.ask({ kind: 'pause', endpoint: 'c' });
    await publishPacked(world);
    await untilFailed(world);
    await world.run(discard(world.ports, OPERATOR, { endpoint: 'b' }));
    await world.ask({ kind: 'resume', endpoint: 'c' });
    await settle(world);
    expect(notesOf(world)).toEqual([['Placed', 'Shipped'], []]);
  });
});

it.each([
  ['send', 'Count'],
  ['publish', 'Paid'],
])('%s reaches each of two keys under one id', async (how, type) => {
  const config = configOf('a', { Count: 'a' }, { subscriptions: { Paid: ['a'] } });
  const world = await start([counter('a', 'account', type)], config);
  for (const key of ['from', 'to']) await world[how](type, key, {}, { id: 'tx' });
  await settle(world);
  expect(['from', 'to'].map((key) => world.inspect.state('account', key))).toEqual([1, 1]);
});

it('each of the events that an endpoint rejects is recorded', async () => {
  const reject = ({ type }) => Promise.reject(new Rejected(type));
  const world = await start([{ ...SHOP, endpoint: 'a', handlers: forAll(reject) }], CONFIG);
  for (const type of TYPES) await world.publish(type, 'k', {}, { id: 'tx' });
  await settle(world);
  const reasons = [];
  const list = async () => {
    for await (const { reason } of listRejections(world.ports)) reasons.push(reason);
  };
  await world.run(list());
  expect(reasons).toEqual(TYPES);
});
