// An operator's call fails, or the SDK repeats it, while others go on.
import { discard } from '../../lib/admin/discard';
import { eraseKeys } from '../../lib/admin/erase';
import { setState } from '../../lib/admin/state';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { OPERATOR } from '../stories/kit';
import { enqueue } from './kit';
import { configOf, counter, start, stateOf } from './small-contexts';

const startShop = () => start([counter('a', 'shop')], configOf('a', { Count: 'a' }));

describe('a set has been stored, its reply is lost, and the SDK repeats it', () => {
  async function beginSet() {
    const world = await startShop();
    const operator = world.spawn('operator');
    world.intercept({ process: operator, operation: 'put', target: PARTITIONS.state }, { repeatAfterMs: 4500 });
    const setting = setState(operator.ports, OPERATOR, 'shop', { key: 'k', state: '100' });
    await world.until(() => stateOf(world, 'shop') === 100);
    return { world, setting };
  }

  it('it does not undo another set, or a command', async () => {
    const { world, setting } = await beginSet();
    await world.run(setState(world.ports, OPERATOR, 'shop', { key: 'k', state: '200' }));
    enqueue(world, 'Count', 'k');
    await world.until(() => stateOf(world, 'shop') === 201);
    expect(await world.run(setting)).toMatchObject({ previousRevision: null });
    expect(stateOf(world, 'shop')).toBe(201);
  });

  it('it does not undo an erasure', async () => {
    const { world, setting } = await beginSet();
    expect(await world.run(eraseKeys(world.ports, OPERATOR, ['k']))).toMatchObject({ states: 1, complete: true });
    await world.run(setting);
    expect(stateOf(world, 'shop')).toBeUndefined();
  });
});

it('a record says that its discard was cut short, with its error, and a later discard finishes it', async () => {
  const world = await startShop();
  enqueue(world, 'Unknown', 'k');
  await world.until(() => world.inspect.parked().length);
  const operator = world.spawn('operator');
  world.intercept({ process: operator, operation: 'put', target: PARTITIONS.note }, { fails: 'refused' });
  for (let tries = 0; tries < 2; tries++)
    await expect(world.run(discard(operator.ports, OPERATOR, {}))).rejects.toThrow();
  expect(world.inspect.parked()[0].error).toMatch(/^Discarding: [^:]+ with Unroutable: no route/);
  expect(await world.run(discard(world.ports, OPERATOR, {}))).toMatchObject({ discarded: 1 });
  expect(world.inspect.parked()).toEqual([]);
});
