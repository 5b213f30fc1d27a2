import { planMove, readLeftovers } from '../../lib/admin/moves';
import { endpointsFor } from '../../lib/routing/rules';
import { nothing, sendEach, story } from './kit';
import { at, backlogged, endpointsOf, expectNothingAmiss } from './moving';

const routes = [
  { type: 'OrderAudit', to: 'a' },
  { type: 'Order*', to: 'a' },
  { type: '*', to: 'a' },
];
const handlers = { OrderPlace: nothing, OrderShip: nothing };
const shop = (a = {}, b = handlers) =>
  story(
    [
      { handlers: { ...handlers, OrderAudit: nothing, ...a }, retry: { attempts: 1 } },
      { endpoint: 'b', handlers: b },
      { endpoint: 'c', handlers },
    ],
    { config: { routes } },
  );
const request = (type, to) => ({ kind: 'move', types: [type], to });
const destinations = (world) =>
  ['OrderPlace', 'OrderShip', 'OrderNew', 'OrderAudit', 'Other']
    .flatMap((type) => endpointsFor(world.inspect.table.generations.at(-1).rules, { type }, () => ({})))
    .join('');

describe('moving a route by prefix', () => {
  it('keeps order under load, there and back', async () => {
    const { world, traffic } = await backlogged([at('b')], { config: { routes: [{ type: 'Wo*', to: 'a' }] } });
    for (const to of ['b', 'a']) {
      await world.ask(request('Wo*', to));
      await world.advance(500);
    }
    await expectNothingAmiss(world, traffic);
    expect(endpointsOf(world.handled('key-0'))).toEqual(['a', 'b', 'a']);
    expect(world.inspect.table.overrides.moves).toEqual([]);
  });

  it('takes what that route takes, and lets one type move on or back', async () => {
    const world = await shop();
    for (const [type, to, expected] of [
      ['Order*', 'b', 'bbbaa'],
      ['OrderShip', 'a', 'babaa'],
      ['Order*', 'c', 'cacaa'],
      ['OrderShip', 'c', 'cccaa'],
    ]) {
      await world.ask(request(type, to));
      expect(destinations(world)).toBe(expected);
    }
  });

  it('is refused where it is no route, or the destination lacks a handler under it', async () => {
    const world = await shop({}, { OrderPlace: nothing });
    const refusalOf = async (type) => (await world.run(planMove(world.ports, request(type, 'b'), true))).refused;
    await world.advance(5000);
    expect(await refusalOf('OrderP*')).toMatchObject({ code: 'type-is-pattern' });
    expect(await refusalOf('Order*')).toMatchObject({ code: 'missing-handler', type: 'OrderShip' });
  });

  it('names each type that it leaves parked', async () => {
    const fail = () => Promise.reject(new Error('no'));
    const world = await shop({ OrderShip: fail, OrderAudit: fail });
    for (const type of ['OrderShip', 'OrderAudit']) await sendEach(world, [type], 2, { type });
    await world.untilIdle();
    const plan = await world.run(planMove(world.ports, request('Order*', 'b'), false));
    expect(await world.run(readLeftovers(world.ports, plan))).toMatchObject([
      { type: 'Order*', parked: 0 },
      { type: 'OrderShip', from: 'a', to: 'b', parked: 2 },
    ]);
  });
});
