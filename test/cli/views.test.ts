import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { explainKey } from '../../lib/admin/explain';
import { groupFailures, selectParked } from '../../lib/admin/failures';
import { readRoutes } from '../../lib/admin/routes';
import { readStatus } from '../../lib/admin/status';
import { statusLines } from '../../lib/cli/commands/status';
import { commandLine } from '../../lib/cli/text';
import { safe } from '../../lib/text/lines';
import { ranges } from '../../lib/text/numbers';
import { startWorld } from '../model/world';

const config = {
  name: 'shop',
  endpoints: { old: { lanes: 4 }, new: { lanes: 2 } },
  routes: [
    { type: 'Order', when: { rush: [true] }, to: 'new' },
    { type: 'Or*', to: 'old' },
  ],
  subscriptions: { Paid: ['old'], 'Ship*': ['old'] },
};

function Order({ body }) {
  if (body.error) throw new Error(body.error);
}

let world;
beforeEach(async () => {
  world = await startWorld({ config });
  const handlers = { Order, Paid() {}, Shipped() {} };
  for (const endpoint of ['old', 'new'])
    await world.startNode({ endpoint, name: `${endpoint}-node`, handlers, retry: { attempts: 1 } });
  await world.untilPlaced();
});
afterEach(() => world.close());

describe('status', () => {
  it.each([-600_000, 600_000])('sees the leader from a machine whose clock is %i ms off', async (offMs) => {
    const clock = { ...world.ports.clock, wall: () => world.ports.clock.wall() + offMs };
    expect(await world.run(readStatus({ ...world.ports, clock }))).toMatchObject({ leader: 'router-1' });
  });

  it('shows the standby as the only router after a failover, and none once both are dead', async () => {
    world.routers[0].crash();
    await world.advance(8000);
    expect((await world.run(readStatus(world.ports))).routers).toEqual([{ name: 'router-2', role: 'leader' }]);
    world.routers[1].crash();
    await world.advance(4000);
    expect(await world.run(readStatus(world.ports))).toMatchObject({ leader: null, routers: [] });
  });

  it.each([40, 60, 80])('fits %i columns, and still shows each node with its lanes', async (width) => {
    const status = await world.run(readStatus(world.ports));
    const lines = statusLines({ ...status, context: 'Shop-Table1234', region: 'eu-west-1' }, width);
    expect(lines.filter((line) => line.length > width)).toEqual([]);
    expect(lines).toContainEqual(expect.stringMatching(/^old-node .* 0-3 /));
  });
});

describe('routes', () => {
  it('prints a config that routes the same, and ends the overrides once it is deployed', async () => {
    await world.ask({ kind: 'move', types: ['Order', 'Paid'], from: 'old', to: 'new' });
    await world.ask({ kind: 'spread', endpoint: 'old', keys: ['a', 'b'] });
    const before = await world.run(readRoutes(world.ports));
    expect(before.routes.filter(({ override }) => override)).toMatchObject([
      { type: 'Order', to: 'new', movedFrom: 'old' },
    ]);
    expect(before.subscriptions).toContainEqual({ type: 'Paid', to: ['new'], override: true, movedFrom: ['old'] });

    await world.deploy({ ...config, ...before.config, endpoints: { ...config.endpoints, ...before.config.endpoints } });
    await world.advance(5000);
    expect(world.inspect.table.overrides).toEqual({ moves: [], pins: [], spreads: [] });
    const after = await world.run(readRoutes(world.ports));
    expect(after.config).toBeNull();
    expect(after.routes.map(({ type, to }) => [type, to])).toEqual(before.routes.map(({ type, to }) => [type, to]));
  });

  it('prints no config for an event that a prefix gives to its source, since both would then get it', async () => {
    await world.ask({ kind: 'move', types: ['Shipped'], to: 'new' });
    expect(await world.run(readRoutes(world.ports))).toMatchObject({ config: null, underPrefixes: ['Shipped'] });
  });
});

describe('with failures parked', () => {
  beforeEach(async () => {
    await world.send('Order', 'a', { error: 'no stock of item 17' });
    await world.send('Order', 'a', {});
    await world.send('Order', 'b', { error: 'no stock of item 4711' });
    await world.send('Order', 'c', { error: 'no address' });
    await world.send('Nothing', 'a', {});
    await world.until(() => world.inspect.parked().length === 5);
  });

  it('errors that differ only in numbers are one group, with what waits behind them', async () => {
    const groups = await world.run(groupFailures(selectParked(world.ports, { endpoint: 'old' })));
    expect(groups).toMatchObject([
      { error: 'Error: no stock of item #', failed: 2, waiting: 1 },
      { error: 'Error: no address', failed: 1, waiting: 0 },
    ]);
  });

  it('explain says what holds a key, and where nothing does', async () => {
    expect(await world.run(explainKey(world.ports, 'a'))).toMatchObject({
      endpoints: {
        old: { node: 'old-node', parked: 2, heldBy: { status: 'failed', error: 'Error: no stock of item 17' } },
        new: { node: 'new-node', parked: 0, heldBy: null },
      },
      unroutable: 1,
    });
  });
});

describe('text for a terminal', () => {
  it('has no control character left, and JSON still reads the same', () => {
    const units = fc
      .oneof(fc.nat(0xff), fc.constantFrom(0x2028, 0x202e, 0x2066))
      .map((code) => String.fromCharCode(code));
    const holds = (text) => {
      expect(safe(text)).toMatch(/^[ -~\xa0-\xff]*$/);
      expect(JSON.parse(safe(JSON.stringify(text)))).toBe(text);
    };
    fc.assert(fc.property(fc.string({ unit: units }), holds), { seed: 1 });
  });

  it('quotes a suggested command so that a shell reads its words back', () => {
    const words = ['plain', 'two words', "it's", '$HOME;*', ''];
    const script = `laneway() { printf '%s\\n' "$@"; }; ${commandLine(...words)}`;
    expect(execFileSync('sh', ['-c', script], { encoding: 'utf8' })).toBe(`${words.join('\n')}\n`);
  });

  it('joins runs of lanes', () => {
    expect([ranges([0, 1, 2, 5, 7, 8]), ranges([])]).toEqual(['0-2,5,7-8', '-']);
  });
});
