import { explainKey } from '../../lib/admin/explain';
import { park } from '../../lib/admin/park';
import { readNapping } from '../../lib/admin/sleep';
import { readStatus } from '../../lib/admin/status';
import { explanationLines } from '../../lib/cli/commands/explain';
import { parkLines } from '../../lib/cli/commands/park';
import { statusLines } from '../../lib/cli/commands/status';
import { Unavailable } from '../../lib/node/errors';
import { startWorld } from '../model/world';

const config = { name: 'shop', endpoints: { orders: { lanes: 2 } }, routes: [{ type: '*', to: 'orders' }] };
const handlers = { Place() {}, Charge: () => Promise.reject(new Unavailable('the bank is down')) };

let world;
const rest = () => world.inspect.table?.scale?.resting.orders;
const status = () => world.run(readStatus(world.ports));
const statusText = async () => statusLines({ ...(await status()), context: 'Shop', region: 'here' }, 100).join('\n');
const untilAsleep = () => world.until(() => world.inspect.table?.scale?.mode === 'asleep', 600_000);

beforeEach(async () => {
  world = await startWorld({ config, stack: { chargesCpu: false } });
  await world.run(world.stack.deployNodes({ endpoint: 'orders', node: () => ({ handlers }) }));
});
afterEach(() => world.close());

describe('an operator', () => {
  it('sees an endpoint grow drowsy, and a context that has been asked to wake and has not', async () => {
    await world.until(() => rest()?.state === 'drowsy');
    expect(await statusText()).toMatch(/Mode: light[^]*orders .* drowsy/);

    await untilAsleep();
    await world.advance(2000);
    world.stack.lambda.losesCalls = true;
    await world.send('Place', 'order-1', {});
    await world.advance(3000);
    expect(await status()).toMatchObject({ mode: 'asleep', waking: true, leader: null });
    expect(await statusText()).toMatch(/Routers: waking/);
  });

  it('is told when an endpoint sleeps through an outage, and can park its commands meanwhile', async () => {
    await world.send('Charge', 'order-1', {});
    await untilAsleep();
    expect(await world.run(readNapping(world.ports))).toEqual(['orders']);
    expect(await statusText()).toMatch(/orders .* in an outage, asleep until \d/);
    expect(explanationLines(await world.run(explainKey(world.ports, 'order-1'))).join()).toMatch(/asleep until \d/);

    const text = parkLines(await world.run(park(world.ports, { who: 'a test' }, { type: 'Charge' }))).join('\n');
    expect(text).toMatch(/^orders sleeps through an outage/);
    await world.until(() => world.inspect.parked().length === 1, 1_200_000);
  });
});
