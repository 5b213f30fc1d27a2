// Operators meet a store of the user's own, or a retry that has claimed several records and failed.
import { discard } from '../../lib/admin/discard';
import { eraseKeys } from '../../lib/admin/erase';
import { setState } from '../../lib/admin/state';
import { OPERATOR, range } from '../stories/kit';
import { Count, defaultWorld, enqueue, MINUTE_MS, ownStore } from './kit';
import { retryAll, settle, untilFailed } from './small-contexts';

const Fail = () => JSON.parse('');
const erase = (world) => world.run(eraseKeys(world.ports, OPERATOR, ['k']), 10 * MINUTE_MS);

describe("a key is erased, and its state is deleted from the user's store", () => {
  it.each([
    ['before', 0],
    ['after', 1],
  ])('a new command runs on no state (deleted %s the erasure, with the version raised by %i)', async (when, raise) => {
    const { stored, aggregate } = ownStore();
    const Add = ({ body }, ctx) => (ctx.state = [...(ctx.state ?? []), body.n]);
    const world = await defaultWorld([{ aggregate: { name: 'customer', ...aggregate }, handlers: { Add } }]);
    await world.request('Add', 'k', { n: 'secret' });
    const deleteState = () => stored.set('k', { ...stored.get('k'), state: undefined, version: 1 + raise });
    if (when === 'before') deleteState();
    expect(await erase(world)).toMatchObject({ complete: true, queuedAt: [] });
    await settle(world);
    if (when === 'after') deleteState();
    await world.request('Add', 'k', { n: 'new' });
    expect(stored.get('k').state).toEqual(['new']);
  });
});

it("a set of an aggregate in the user's store is refused", async () => {
  const world = await defaultWorld([{ aggregate: { name: 'customer', ...ownStore().aggregate }, handlers: { Count } }]);
  await world.advance(2000);
  const outcome = await world.run(setState(world.ports, OPERATOR, 'customer', { key: 'k', state: '100' }));
  expect(outcome).toEqual({ refused: { code: 'own-store' } });
});

describe("a retry of four commands has failed, since the user's store refused to save", () => {
  async function failedRetry() {
    const { stored, aggregate } = ownStore();
    const store = { isDown: true };
    const save = (key, commit) => (store.isDown ? Fail() : aggregate.save(key, commit));
    const world = await defaultWorld([{ aggregate: { ...aggregate, name: 'n', save }, handlers: { Count } }]);
    for (const n of range(4)) enqueue(world, 'Count', 'k', {}, `c${n}`);
    await untilFailed(world);
    await settle(world);
    await retryAll(world);
    await world.until(() => world.inspect.parked()[0].round === 2);
    await settle(world);
    expect(world.inspect.parked()[0]).toMatchObject({ status: 'failed', round: 2 });
    expect([world.inspect.parked().length, stored.size]).toEqual([4, 0]);
    store.isDown = false;
    return { world, stored };
  }

  it('a discard of all four is not too late, and none is applied', async () => {
    const { world, stored } = await failedRetry();
    const { discarded, tooLate } = await world.run(discard(world.ports, OPERATOR, {}));
    await world.advance(10_000);
    const outcome = { discarded, tooLate, state: stored.get('k')?.state };
    expect(outcome).toEqual({ discarded: 4, tooLate: 0, state: undefined });
  });

  it('an erasure drops all four', async () => {
    const { world, stored } = await failedRetry();
    const { complete, parked } = await erase(world);
    await world.advance(10_000);
    const outcome = { complete, parked, state: stored.get('k')?.state };
    expect(outcome).toEqual({ complete: true, parked: 4, state: undefined });
  });
});
