// A tick or a retry comes to another store than the one that it belongs to.
import { putRedirect } from '../../lib/admin/redirects';
import { retry } from '../../lib/admin/retry';
import { OPERATOR } from '../stories/kit';
import { Count, defaultWorld, enqueue, MINUTE_MS, ownStore, routing } from './kit';
import { discardAll } from './payers';

const Start = (_command, ctx) => ctx.schedule('end', 'End', {}, { afterMs: MINUTE_MS });
const errors = (world) => world.inspect.parked().map(({ error }) => error?.split(':')[0]);

describe('a tick that comes to another store is parked', () => {
  it.each([
    ['have different names', 'one', 'other'],
    ['have no names', undefined, undefined],
  ])("where two stores of the user's own %s", async (_what, nameAtA, nameAtB) => {
    const [one, other] = [ownStore(), ownStore()];
    const a = { endpoint: 'a', aggregate: { ...one.aggregate, name: nameAtA }, handlers: { Start, End: Count } };
    const b = { endpoint: 'b', aggregate: { ...other.aggregate, name: nameAtB }, handlers: { End: Count } };
    const world = await defaultWorld([a, b], routing({ End: 'b' }));
    await world.send('Start', 'k');
    await world.advance(2 * MINUTE_MS);

    const states = [one, other].map(({ stored }) => stored.get('k')?.state);
    expect({ states, parked: errors(world) }).toEqual({ states: [undefined, undefined], parked: ['MisroutedTimer'] });
  });

  it("where a deploy has replaced the built-in store with the user's own, under the same name", async () => {
    const handlers = { Start, End: Count };
    const world = await defaultWorld([{ aggregate: { name: 'n' }, handlers }]);
    await world.send('Start', 'k');
    await world.advance(5000);
    await world.nodes[0].stop();
    const own = ownStore();
    await world.startNode({ endpoint: 'a', aggregate: { ...own.aggregate, name: 'n' }, handlers });
    await world.advance(2 * MINUTE_MS);

    expect((own.stored.get('k')?.state ?? 0) + world.inspect.parked().length).toBe(1);
  });
});

it.each([
  ['have different names', 'one', 'other'],
  ['have no names', undefined, undefined],
])(
  "a commit's send is made or stays listed after a redirect, where two own stores %s",
  async (_what, first, second) => {
    const [one, other] = [ownStore(), ownStore()];
    let isDown = false;
    const failIfDown = () => isDown && JSON.parse('');
    const flaky = {
      name: first,
      load: (key) => (failIfDown(), one.aggregate.load(key)),
      save: (key, commit) => (one.aggregate.save(key, commit), (isDown = true), failIfDown()),
    };
    const Pay = (command, ctx) => (Count(command, ctx), ctx.send('Count', 'shop'));
    const world = await defaultWorld(
      [
        { endpoint: 'a', aggregate: flaky, handlers: { Pay } },
        { endpoint: 'b', aggregate: { ...other.aggregate, name: second }, handlers: { Pay: Count } },
        { endpoint: 'c', aggregate: { name: 'shop' }, handlers: { Count } },
      ],
      routing({ Count: 'c' }),
    );
    enqueue(world, 'Pay', 'k');
    await world.until(() => world.inspect.parked().length, 5 * MINUTE_MS);
    await world.advance(2000);
    await world.run(putRedirect(world.ports, OPERATOR, { from: 'a', to: 'b' }));
    await world.run(retry(world.ports, OPERATOR, {}));
    await world.advance(MINUTE_MS);

    const outcome = () => ({
      states: [one, other].map(({ stored }) => stored.get('k')?.state),
      sentOrListed: (world.inspect.state('shop', 'shop') ?? 0) + world.inspect.parked().length,
    });
    expect(outcome()).toEqual({ states: [1, undefined], sentOrListed: 1 });
    expect(world.inspect.parked()).toMatchObject([{ error: expect.stringMatching(/^PossibleCopy/) }]);

    // The operator insists.
    await world.run(retry(world.ports, OPERATOR, {}));
    await world.advance(MINUTE_MS);
    expect(outcome()).toEqual({ states: [1, 1], sentOrListed: 1 });
  },
);

describe('a repeating timer goes on after its parked tick is discarded and its route is put right', () => {
  const Every = (_command, ctx) => ctx.schedule('bill', 'Bill', {}, { everyMs: MINUTE_MS });
  const configWith = (routes) => ({
    name: 'faults',
    endpoints: { a: {}, b: {} },
    routes: [{ type: 'Every', to: 'a' }, ...routes],
  });

  it.each([
    ['had no route', []],
    ['was routed to another aggregate', [{ type: 'Bill', to: 'b' }]],
  ])('if it %s', async (_what, routes) => {
    const a = { aggregate: { name: 'n' }, handlers: { Every, Bill: Count } };
    const b = { endpoint: 'b', aggregate: { name: 'm' }, handlers: { Bill: Count } };
    const world = await defaultWorld([a, b], { config: configWith(routes) });
    await world.send('Every', 'k');
    await world.advance(MINUTE_MS + 5000);
    expect((await discardAll(world)).discarded).toBe(1);
    await world.advance(5000);
    await world.deploy(configWith([{ type: 'Bill', to: 'a' }]));
    await world.advance(3 * MINUTE_MS);

    expect({ billed: world.inspect.state('n', 'k'), parked: errors(world) }).toEqual({ billed: 3, parked: [] });
  });
});
