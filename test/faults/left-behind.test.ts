// A node that is taken for stopped commits to the old aggregate after its state has been copied, and dies before it acknowledges.
import { discard } from '../../lib/admin/discard';
import { correctBody } from '../../lib/admin/correct';
import { changeRedirects } from '../../lib/parking/redirect-store';
import { collect, withOperator } from '../state/kit';
import { OPERATOR, range } from '../stories/kit';
import { MINUTE_MS, ownStore, skip } from './kit';
import {
  configOf,
  counter,
  decide,
  deploy,
  errorsOf,
  isDelete,
  outcomeOf,
  retryAll,
  settle,
  start,
  stateOf,
} from './small-contexts';

const node = (endpoint, name) => counter(endpoint, name, 'Pay');
const rowsOf = (world, name) => world.run(collect(world.admin.statesWithBookkeeping(name)));
const importTo = (world, name, rows) => world.run(world.admin.importStates(OPERATOR, name, rows));
const move = async (world, from = 'old', to = 'new') => importTo(world, to, await rowsOf(world, from));

/** `earlier` are the keys that have a row at the copy. The late command is of the key `k`, and ends up parked. */
async function parked({ copy = move, earlier = ['k'], heir = node('a', 'new') } = {}) {
  const world = withOperator(
    await start([node('a', 'old'), counter('b', 'ledger', 'Pay')], configOf('ab', { Pay: 'a' })),
  );
  for (const key of earlier) await world.request('Pay', key);
  await settle(world);
  await copy(world);
  const before = stateOf(world, 'old');
  world.hold({ process: world.nodes[0], where: isDelete });
  await world.send('Pay', 'k', {}, { id: 'late' });
  await world.until(() => stateOf(world, 'old') !== before);
  world.nodes[0].crash();
  await world.startNode(heir);
  await world.advance(15_000);
  expect(errorsOf(world)).toEqual([expect.stringMatching(/^PossibleCopy/)]);
  return world;
}

describe('a retry applies it', () => {
  it('where a redirect sends it to a third aggregate', async () => {
    const world = await parked();
    await world.run(changeRedirects(world.ports, () => [{ from: 'a', to: 'b' }]));
    await retryAll(world);
    await settle(world);
    expect([stateOf(world, 'new'), outcomeOf(world, 'ledger')]).toEqual([1, [1, []]]);
  });

  it('after the state has been moved once more', async () => {
    const world = await parked();
    await world.run(world.nodes.at(-1).stop());
    await move(world, 'new', 'newer');
    await world.startNode(node('a', 'newer'));
    await decide(world, { a: 'new' });
    expect(outcomeOf(world, 'newer')).toEqual([2, []]);
  });

  it('with a corrected body', async () => {
    const world = await parked();
    expect(await world.run(correctBody(world.ports, OPERATOR, { key: 'k' }, '{"n":1}'))).toMatchObject({ key: 'k' });
    await decide(world, { a: 'new' });
    expect(outcomeOf(world, 'new')).toEqual([2, []]);
  });

  const withSecondSource = async (world) => {
    await move(world);
    await importTo(
      world,
      'new',
      (await rowsOf(world, 'old')).map((row) => ({
        ...row,
        key: 'third',
        bookkeeping: row.bookkeeping.replace('"old"', '"other"'),
      })),
    );
  };
  const statesAlone = (world) => importTo(world, 'new', [{ key: 'k', version: 1, state: '1' }]);

  it.each([
    [
      'a key with no row, where two aggregates are imported into one',
      { copy: withSecondSource, earlier: ['other'] },
      1,
    ],
    ['an empty export', { earlier: [] }, 1],
    ['an export without bookkeeping', { copy: statesAlone }, 2],
  ])('after %s', async (_name, options, count) => {
    const world = await parked(options);
    await decide(world, { a: 'new' });
    expect(outcomeOf(world, 'new')).toEqual([count, []]);
  });

  it("to a store of the user's own that was given no row for its key", async () => {
    const { stored, aggregate } = ownStore();
    const world = await parked({ copy() {}, earlier: [], heir: { ...node('a', 'new'), aggregate } });
    await decide(world, { a: 'new' });
    expect([stored.get('k').state, errorsOf(world)]).toEqual([1, []]);
  });
});

it('its sender is not told that it was applied, once it is discarded', async () => {
  const world = await parked();
  expect(await world.run(discard(world.ports, OPERATOR, {}))).toMatchObject({ discarded: 1 });
  expect(await world.withClient((client) => client.result('k', 'late'))).toMatchObject({ status: 'discarded' });
});

it('a rehearsed import does not hide from a discard that the state in use has had the command', async () => {
  const world = withOperator(await start([node('a', 'old'), node('b', 'new')], configOf('ab', { Pay: 'a' })));
  await world.request('Pay', 'k');
  await move(world);
  await world.send('Pay', 'k', {}, { id: 'x' });
  await settle(world);
  await deploy(world, configOf('ab', { Other: 'a' }));
  await skip(world, 6 * MINUTE_MS);
  await world.request('Pay', 'k', {}, { id: 'x', timeoutMs: 2000 });
  expect(await world.run(discard(world.ports, OPERATOR, {}))).toMatchObject({ discarded: 1, mayHaveApplied: 1 });
  expect(await world.withClient((client) => client.result('k', 'x'))).toMatchObject({ status: 'applied' });
});

it('a repeat is recognised after ten renames', async () => {
  const world = await start([node('a', 'v0')], configOf('a', { Pay: 'a' }));
  await world.request('Pay', 'k', {}, { id: 'x' });
  for (const n of range(10, 1)) {
    await world.run(world.nodes.at(-1).stop());
    await world.startNode(node('a', `v${n}`));
    await world.advance(4000);
  }
  await skip(world, 6 * MINUTE_MS);
  await world.request('Pay', 'k', {}, { id: 'x' });
  expect([stateOf(world, 'v0'), outcomeOf(world, 'v10')]).toEqual([1, [undefined, []]]);
});
