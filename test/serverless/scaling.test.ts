import { Unavailable } from '../../lib/node/errors';
import { enqueue, every } from '../faults/kit';
import { deployed, MINUTE, stream } from './kit';

/** Nodes that can do 4 commands a second each, so that little traffic needs many. */
const SLOW = { concurrency: 2, handlers: { a: (command, ctx, process) => process.sleep(500) } };
const manyKeys = (world) => () => enqueue(world, 'a', `k${world.random.int(0, 999)}`);
const changesOfCount = (world) =>
  world
    .decisions()
    .filter((what) => what.startsWith('a runs'))
    .slice(1);

describe('under steady traffic', () => {
  async function steady() {
    const world = await deployed({ lanes: 2 });
    const stop = every(world, 1000, manyKeys(world));
    await world.until(() => world.stack.mapping.state === 'off', 4 * MINUTE);
    await world.advance(21_000);
    return Object.assign(world, { stopTraffic: stop });
  }

  it('the leader forwards alone, with a standby and a second node, and sleeps only once the mapping is on', async () => {
    const world = await steady();
    expect([world.scale().mode, world.running('forwarder'), world.nodesOf('a').length]).toEqual(['steady', 0, 2]);
    expect(world.reports.at(-1)).toMatchObject({ routers: 2, missingStandbys: 0 });
    world.stopTraffic();
    await world.until(() => world.scale().mode === 'asleep', 3 * MINUTE);
    expect([world.stack.mapping.state, world.stack.mapping.switches]).toEqual(['on', 2]);
  });

  it('a dead node and a dead leader are replaced as fast as where nothing sleeps', async () => {
    const world = await steady();
    const node = world.ownerOf('a', 'k');
    node.crash();
    expect(await world.timeCommand('a')).toBeLessThan(5500);
    expect(await world.until(() => world.nodesOf('a').length === 2)).toBeLessThan(5000);
    world.leader().crash();
    expect(await world.timeCommand('a')).toBeLessThan(4500);
    await world.advance(25_000);
    expect(world.reports.at(-1)).toMatchObject({ routers: 2, missingStandbys: 0 });
    expect(world.stack.mapping.switches).toBe(1);
  });

  it('every shift is relieved before its end, also in a seat that has no schedule', async () => {
    const world = await steady();
    await world.advance(14 * MINUTE);
    const ends = world.logs.filter(({ message, at }) => message === 'shift ended' && at > 5 * MINUTE);
    expect(ends.map(({ fields }) => `${fields.name}: ${fields.reason}`).sort()).toEqual(
      ['a-1', 'a-2', 'router-1', 'router-2'].map((name) => `${name}: a successor took its seat`),
    );
    expect(world.stack.mapping.switches).toBe(1);
  });
});

describe('Lambda nodes', () => {
  it('scale out to the load within a minute, hold their number, and scale back in', async () => {
    const world = await deployed({ nodes: { a: SLOW }, stack: { chargesCpu: false } });
    const stop = stream(world, 10, manyKeys(world));
    await world.advance(MINUTE);
    const [nodes, changes] = [world.nodesOf('a').length, changesOfCount(world).length];
    expect(nodes).toBeGreaterThanOrEqual(4);
    expect(await world.timeCommand('a', 'fresh')).toBeLessThan(1500);
    await world.advance(2 * MINUTE);
    expect(changesOfCount(world).length - changes).toBeLessThanOrEqual(1);
    stop();
    every(world, 1500, manyKeys(world));
    await world.until(() => world.nodesOf('a').length <= 2, 3 * MINUTE);
  });

  it('are added for a few keys whose slow handlers fill the slots', async () => {
    const world = await deployed({ nodes: { a: SLOW }, stack: { chargesCpu: false } });
    every(world, 100, (count) => enqueue(world, 'a', `k${count % 8}`));
    await world.until(() => world.nodesOf('a').length > 2, 20_000);
    expect(world.logs.findLast(({ fields }) => fields?.what?.startsWith('a runs')).fields.why).toMatch(/% busy/);
  });

  it('stay within maxCount', async () => {
    const world = await deployed({ nodes: { a: { ...SLOW, maxCount: 3 } }, stack: { chargesCpu: false } });
    stream(world, 16, manyKeys(world));
    await world.advance(40_000);
    expect([world.scale().groups[1].wanted, world.nodesOf('a').length]).toEqual([3, 3]);
  });

  it('are not added for one hot key', async () => {
    const world = await deployed({ nodes: { a: { ...SLOW, concurrency: 1 } }, stack: { chargesCpu: false } });
    every(world, 250, () => enqueue(world, 'a', 'hot'));
    await world.advance(90_000);
    expect(world.reports.at(-1).endpoints[0]).toMatchObject({ neededNodes: 1, delayMs: expect.any(Number) });
    expect(world.reports.at(-1).endpoints[0].delayMs).toBeGreaterThan(10_000);
    expect(world.nodesOf('a')).toHaveLength(2);
  });

  it('are not added for an outage, however slowly its calls fail', async () => {
    const a = async (command, ctx, process) => {
      await process.sleep(1500);
      throw new Unavailable('the bank is down');
    };
    const world = await deployed({ nodes: { a: { concurrency: 2, handlers: { a } } }, stack: { chargesCpu: false } });
    stream(world, 10, manyKeys(world));
    await world.advance(90_000);
    expect([changesOfCount(world), world.nodesOf('a').length]).toEqual([[], 1]);
  });

  it.each([
    ['reserved', 11, 17],
    ['too few to reserve', 0, 8],
  ])(
    "go on more slowly when the account's concurrency runs out, and the routers keep theirs: %s",
    async (_, reservedRouters, concurrency) => {
      const world = await deployed({ nodes: { a: SLOW }, stack: { chargesCpu: false, reservedRouters } });
      world.lambda.concurrency = concurrency;
      stream(world, 20, manyKeys(world));
      await world.advance(80_000);
      const shortage = world.logs.find(({ fields }) => fields?.why?.includes('concurrency quota'));
      expect(shortage).toBeDefined();
      expect(world.lambda.functions.get('nodes-a').throttles).toBeGreaterThan(0);
      const handled = world.handled().length;
      await world.run(world.stack.deployRouters());
      await world.advance(20_000);
      expect(world.handled().length - handled).toBeGreaterThan(60);
      expect(
        world.logs
          .filter(({ message, at }) => message === 'shift began' && at > world.now - 20_000)
          .map(({ process }) => process),
      ).toEqual(expect.arrayContaining(['router-1', 'router-2']));
      expect(world.leader()).toBeDefined();
    },
  );
});

describe('a leader that is too small for the traffic', () => {
  it('has the mapping switched on, and off again once it suffices', async () => {
    // This router takes itself to be good for 15 commands a second.
    const world = await deployed({ lanes: 2, stack: { chargesCpu: false, routerMb: 25 } });
    every(world, 500, manyKeys(world));
    await world.until(() => world.stack.mapping.state === 'off', 4 * MINUTE);
    const stop = stream(world, 30, manyKeys(world));
    expect(await world.until(() => world.scale().mode === 'overloaded')).toBeLessThan(6000);
    await world.until(() => world.stack.mapping.state === 'on');
    stop();
    expect(await world.until(() => world.stack.mapping.state === 'off', 6 * MINUTE)).toBeGreaterThan(3 * MINUTE);
    expect(world.stack.mapping.switches).toBe(3);
  });

  it('leaves the mapping on while that forwards traffic which no node reports', async () => {
    const endpoints = { a: { lanes: 1 }, x: { external: true } };
    const config = { endpoints, routes: ['a', 'x'].map((name) => ({ type: name, to: name })) };
    const world = await deployed({ config, stack: { chargesCpu: false, routerMb: 25, switchMs: [5000, 5000] } });
    every(world, 1000, () => enqueue(world, 'a', 'k'));
    await world.until(() => world.stack.mapping.state === 'off', 4 * MINUTE);
    stream(world, 15, (count) => enqueue(world, 'x', `k${count}`));
    await world.until(() => world.stack.mapping.state === 'on');
    await world.advance(4.5 * MINUTE);
    expect(world.decisions().filter((what) => what === 'the leader has its standbys')).toHaveLength(1);
    expect(world.scale().mode).toBe('overloaded');
  });
});
