import { correctBody } from '../../lib/admin/correct';
import { retry } from '../../lib/admin/retry';
import { idOf } from '../../lib/parking/chain';
import { Random } from '../model/random';
import { OPERATOR, range } from '../stories/kit';
import { HOUR_MS, MINUTE_MS, skip } from './kit';
import { discardAll, failIfBroken, start, store } from './payers';

describe('repeats, discards, corrections and retries along a random chain of sends, events, delays and forwards', () => {
  const ENDPOINTS = ['a', 'b', 'c', 'd'];
  it.each(range(Number(process.env.SEEDS ?? 24)))(
    'chain %i counts once',
    async (seed) => {
      const random = new Random(seed);
      const pick = (list) => random.pick(list);
      const hops = range(3).map(() => ({
        how: pick(['forward', 'forward', 'forward', 'send', 'publish', 'delay']),
        kind: pick(['none', 'built-in', 'own', 'none']),
      }));
      const brokenAt = pick([-1, 1, 2, 3, 3]);
      const mode = { is: 'broken' };
      const nodes = ENDPOINTS.map((endpoint, at) => {
        const { how, kind } = hops[at] ?? { how: 'count', kind: 'built-in' };
        function handler(command, ctx) {
          if (at === brokenAt) failIfBroken(mode);
          if (how === 'forward') ctx.forward(ENDPOINTS[at + 1]);
          else if (how === 'publish') ctx.publish(`E${at + 1}`, command.body);
          else if (how === 'count') ctx.state = [...(ctx.state ?? []), command.body];
          else ctx.send(`T${at + 1}`, 'k', command.body, how === 'delay' ? { afterMs: 7 * MINUTE_MS } : {});
        }
        const handlers = Object.fromEntries(
          range(4).flatMap((n) => [
            [`T${n}`, handler],
            [`E${n}`, handler],
          ]),
        );
        return { endpoint, aggregate: store(kind, endpoint), handlers };
      });
      const routes = ENDPOINTS.map((to, at) => ({ type: `T${at}`, to }));
      const world = await start(nodes, routes, { subscriptions: { E1: ['b'], E2: ['c'], E3: ['d'] } });
      const story = [];
      async function send() {
        const afterMs = pick([undefined, undefined, 10 * MINUTE_MS]);
        story.push({ afterMs });
        await world.send('T0', 'k', {}, { id: 'x', afterMs });
        await world.advance(3000);
        const delays = hops.filter(({ how }) => how === 'delay').length + (afterMs ? 1 : 0);
        for (let waited = 0; waited < delays; waited++) await skip(world, 11 * MINUTE_MS);
        await world.advance(25_000);
        await skip(world, pick([6 * MINUTE_MS, 2 * HOUR_MS]));
      }
      await send();
      for (let repeats = pick([0, 1, 2]); repeats > 0; repeats--) {
        if (pick([true, false])) story.push(await discardAll(world).then(({ discarded }) => discarded));
        await send();
      }
      const ending = pick(['retry', 'discard']);
      if (ending === 'discard') await discardAll(world);
      const parked = world.inspect.parked();
      const isCorrected = parked.length > 0 && pick([true, true, false]);
      if (isCorrected) await world.run(correctBody(world.ports, OPERATOR, { id: idOf(pick(parked)) }, '"corrected"'));
      mode.is = 'fixed';
      if (ending === 'retry') await world.run(retry(world.ports, OPERATOR, {}));
      await send();
      await send();
      const isStopped = hops
        .slice(0, Math.max(brokenAt, 0))
        .some(({ how, kind }) => how !== 'forward' && kind !== 'none');
      const applied = world.inspect.state('d', 'k') ?? [];
      const hasRightBody = !isCorrected || applied[0] === 'corrected';
      const isRight =
        (isStopped ? applied.length <= 1 : applied.length === 1) && hasRightBody && world.inspect.parked().length === 0;

      expect(
        isRight || JSON.stringify({ hops, brokenAt, story, ending, applied, parked: world.inspect.parked().length }),
      ).toBe(true);
    },
    30_000,
  );
});
