import { HOUR_MS, MINUTE_MS, ownStore, skip } from '../faults/kit';
import { OPERATOR, range } from '../stories/kit';
import { CLOCK, set, timerWorld } from './kit';
import { storeTimers } from './measures';

const cancelTimers = (world, selection) => world.run(world.admin.cancelTimers(OPERATOR, selection));

describe('an operator', () => {
  it('sees all timers in the order that they are due, or those of a key, name or type', async () => {
    const world = await timerWorld();
    const from = world.wall() + HOUR_MS;
    await storeTimers(world, 500, (n) => from + n);
    await world.perform('key-7', set('nightly', { cron: '0 2 * * *', timeZone: 'Asia/Tokyo' }));
    expect((await world.timers({ type: 'Ring' })).map(({ dueAt }) => dueAt - from)).toEqual([
      ...range(500),
      expect.any(Number),
    ]);
    const ofKey = [
      { key: 'key-7', name: null, id: 'id-7', dueAt: from + 7 },
      { name: 'nightly', aggregate: 'clock', repeat: { timeZone: 'Asia/Tokyo' }, dueAt: Date.UTC(2027, 0, 1, 17) },
    ];
    expect(await world.timers({ key: 'key-7' })).toMatchObject(ofKey);
    expect(await world.timers({ name: 'nightly' })).toMatchObject([ofKey[1]]);
    expect(await world.run(world.admin.explain('key-7'))).toMatchObject({ timers: ofKey, hasMoreTimers: false });
  });

  it("ends a repeating timer for good, also in a store of the user's own, and leaves a record", async () => {
    const { stored, aggregate } = ownStore();
    const world = await timerWorld([{ ...CLOCK, aggregate }]);
    await world.perform('key', set('bell', { everyMs: 2000 }), set('kept', { afterMs: 3000 }));
    expect(await cancelTimers(world, { key: 'key', name: 'bell' })).toEqual({ cancelled: 1, tooLate: 0 });
    await world.advance(6000);
    const { state, bookkeeping } = stored.get('key');
    expect([state, JSON.parse(bookkeeping).timers, await world.timers()]).toEqual([['kept'], undefined, []]);
    expect((await world.run(world.admin.audit().next())).value).toMatchObject({
      action: 'cancel timer',
      details: { key: 'key', name: 'bell' },
      original: { raw: '{"label":"bell"}' },
    });
  });

  it.each([
    ['read', 'get', { cancelled: 1, tooLate: 0, mayHaveApplied: 1 }, []],
    ['claimed', 'put', { cancelled: 0, tooLate: 0 }, ['late']],
  ])('is told the truth when a router has just %s the timer', async (_what, operation, summary, rung) => {
    const world = await timerWorld();
    await world.send('Ring', 'key', { label: 'late' }, { afterMs: 1000 });
    await world.untilIdle();
    const { process } = await world.untilCall({ operation, target: 'timer#' });
    process.freeze();
    expect(await cancelTimers(world, { key: 'key' })).toEqual(summary);
    process.thaw();
    await world.untilIdle();
    expect(world.rung()).toEqual(rung);
  });

  it('is too late for a timer that fires while it is being cancelled', async () => {
    const world = await timerWorld();
    await world.perform('key', set('bell', { afterMs: 1000 }));
    world.intercept({ operation: 'put', target: 'audit' }, { delayMs: 2000 });
    expect([await cancelTimers(world, {}), world.rung()]).toEqual([{ cancelled: 0, tooLate: 1 }, ['bell']]);
  });

  it('keeps a command cancelled whose outbox is sent again', async () => {
    const world = await timerWorld([CLOCK, CLOCK]);
    await world.send('Do', 'key', { calls: [['send', 'Ring', 'key', {}, { afterMs: HOUR_MS }]] });
    (await world.untilCall({ operation: 'send', target: world.deployment.entryQueueUrl })).process.crash();
    await world.advance(500);
    expect(await cancelTimers(world, {})).toEqual({ cancelled: 1, tooLate: 0 });
    await skip(world, 10 * MINUTE_MS);
    await skip(world, HOUR_MS);
    expect(world.rings()).toEqual([]);
  });

  describe.each([
    ['no route', []],
    ['a route to an external queue', [{ type: 'Ring', to: 'printer' }]],
  ])('whose timer has %s', (_what, routes) => {
    async function afterDiscarding(when) {
      const endpoints = { a: {}, printer: { external: true } };
      const { stored, aggregate } = ownStore();
      const config = { endpoints, routes: [{ type: 'Do', to: 'a' }, ...routes] };
      const world = await timerWorld([{ ...CLOCK, aggregate }], { config });
      await world.perform('key', set('bell', when));
      await world.advance(5500);
      expect(await world.run(world.admin.discard(OPERATOR, {}))).toMatchObject({ discarded: 1 });
      await world.advance(1000);
      const left = async () => [
        world.inspect.parked(),
        await world.timers(),
        JSON.parse(stored.get('key').bookkeeping).timers,
      ];
      return { world, left };
    }

    it('has to discard its tick only once, which frees its name', async () => {
      const { left } = await afterDiscarding({ afterMs: 5000 });
      expect(await left()).toEqual([[], [], undefined]);
    });

    it('finds a repeating one going on after a discard, and can cancel it', async () => {
      const { world, left } = await afterDiscarding({ everyMs: 5000 });
      expect(await cancelTimers(world, { name: 'bell' })).toEqual({ cancelled: 1, tooLate: 0 });
      await world.advance(5000);
      expect([...(await left()), world.rings()]).toEqual([[], [], undefined, []]);
    });
  });
});
