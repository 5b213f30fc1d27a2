// A command is forked to two workers, comes back, and is forked again. Only the branch that is back first begins the next round.
import { Count, HOUR_MS, skip } from './kit';
import { configOf, counter, forwarder, idle, outcomeOf, settle, start, stateOf } from './small-contexts';

const fork = (ctx) => [...'bc'].forEach((to) => ctx.forward(to));
const gatherer = (rounds, goOn) => ({
  endpoint: 'a',
  aggregate: { name: 'a' },
  handlers: { Pay: (command, ctx) => Count(command, ctx) <= rounds && goOn(ctx) },
});

/** How many rounds there are, where the command is routed, and the nodes beside the workers. */
const SHAPES = {
  'by an aggregate': [3, 'a', [gatherer(3, fork)]],
  'by an aggregate behind another fork': [3, 'd', [forwarder('d', 'ae'), idle('e', 'Pay'), gatherer(3, fork)]],
  'by a dispatcher with no aggregate': [2, 'd', [forwarder('d', 'bc'), gatherer(1, (ctx) => ctx.forward('d'))]],
};

describe.each(Object.keys(SHAPES))('forked %s', (shape) => {
  it.each([
    ['aggregates', 0],
    ['aggregates', 100],
    ['aggregates', 2000],
    ['no aggregates', 0],
    ['no aggregates', 2000],
  ])('each round counts once for workers with %s, of which one takes %i ms', async (kind, slowMs) => {
    const [rounds, entry, others] = SHAPES[shape];
    const haveState = kind === 'aggregates';
    let calls = 0;
    const worker = (endpoint, ms) => ({
      endpoint,
      aggregate: haveState ? { name: endpoint } : undefined,
      handlers: {
        async Pay(command, ctx, process) {
          await process.sleep(ms);
          if (haveState) Count(command, ctx);
          ctx.send('Count', 'k', { call: calls++ });
          ctx.forward('a');
        },
      },
    });
    const nodes = [...others, worker('b', 0), worker('c', slowMs), counter('z', 'shop')];
    const world = await start(nodes, configOf('abcdez', { Pay: entry, Count: 'z' }));
    for (let copies = 2; copies > 0; copies--) {
      await world.send('Pay', 'k', {}, { id: 'x' });
      await settle(world);
      expect([outcomeOf(world), stateOf(world, 'c')]).toEqual([[2 * rounds, []], haveState ? rounds : undefined]);
      await skip(world, HOUR_MS);
    }
  });
});
