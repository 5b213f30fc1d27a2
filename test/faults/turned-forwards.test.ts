// Between two copies of a command, a deploy turns a forward round. An aggregate sends the repeat the old way, and it comes back.
import { Count, HOUR_MS, skip } from './kit';
import { configOf, counter, decide, idle, outcomeOf, settle, start } from './small-contexts';

it.each([
  ['two forwarders change places', { g: 'e', e: 'b', b: 'f' }],
  ['the next handler hands its work back', { g: 'b', e: 'b' }],
])('an aggregate does not apply the repeat where %s', async (_change, forwards) => {
  let next = { g: 'b', b: 'e', e: 'f' };
  const nodeOf = (endpoint, name) => ({
    endpoint,
    aggregate: name && { name },
    handlers: {
      Pay(command, ctx) {
        if (name) Count(command, ctx);
        if (next[endpoint]) ctx.forward(next[endpoint]);
      },
    },
  });
  const nodes = [nodeOf('g'), nodeOf('b', 'shop'), nodeOf('e'), nodeOf('f', 'ledger')];
  const world = await start(nodes, configOf('gbef', { Pay: 'g' }));
  await world.send('Pay', 'k', {}, { id: 'x' });
  await settle(world);
  next = forwards;
  await skip(world, HOUR_MS);
  await world.send('Pay', 'k', {}, { id: 'x' });
  await settle(world);
  await decide(world, { b: 'applied' });
  expect([outcomeOf(world), outcomeOf(world, 'ledger')]).toEqual([
    [1, []],
    [1, []],
  ]);
});

it('nor where the next endpoint has been given the aggregate, and its work', async () => {
  const Pay = (command, ctx) => (Count(command, ctx), ctx.forward('b'));
  const nodes = [{ endpoint: 'a', aggregate: { name: 'shop' }, handlers: { Pay } }, idle('b', 'Pay')];
  const world = await start(nodes, configOf('ab', { Pay: 'a' }));
  await world.send('Pay', 'k', {}, { id: 'x' });
  await settle(world);
  await world.nodes[1].stop();
  await world.startNode(counter('b', 'shop', 'Pay'));
  await skip(world, HOUR_MS);
  await world.send('Pay', 'k', {}, { id: 'x' });
  await settle(world);
  await decide(world, { b: 'applied' });
  expect(outcomeOf(world)).toEqual([1, []]);
});
