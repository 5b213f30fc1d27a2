import { setSeats } from '../../lib/hosting/lambda/seat-store';
import { runShift } from '../../lib/hosting/lambda/shift';
import { CONTROL_PARTITIONS } from '../../lib/platform/store/control';
import { write } from '../../lib/platform/store/items';
import { DEPLOYMENT } from '../../lib/protocol/deployment';
import { CONTROL_MESSAGE } from '../../lib/protocol/heartbeat';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { runRouter } from '../../lib/router';
import { DEPLOYMENT_KEY } from '../../lib/routing/deployment-store';
import { storeRequest } from '../../lib/routing/request-store';
import { every, MINUTE_MS, skip } from '../faults/kit';
import { oldStore } from '../model/old-release';
import { startWorld } from '../model/world';
import { Authority } from '../simulation/authority';
import { configWith, decisions, expectExactState, keysOf, LOGGING, owners, range, steadyTraffic, story } from './kit';

const CONTROL_CALLS = { target: /^(lease|table|seat#)$/ };
const movedPartitions = (world) => [...new Set(world.controlTable.scan().map(({ pk }) => pk))].sort();

describe("when a state of 100 KB is committed as fast as it can be, on the control items' physical partition", () => {
  async function hotWorld() {
    const Grow = (_command, ctx) => void (ctx.state = { n: (ctx.state?.n ?? 0) + 1, bulk: 'x'.repeat(100_000) });
    const node = { aggregate: { name: 'big' }, handlers: { Grow } };
    const world = await startWorld({ config: configWith(), routers: 0 });
    await world.run(setSeats(world.ports, 'routers', 2, 'build'));
    const shifts = [];
    const tick = (seat) => {
      const process = world.spawn(`router-${seat}`);
      const start = () => (shifts.push(process), runRouter(process.ports, { seat }));
      const event = { crew: 'routers', seat, name: `router-${seat}` };
      void runShift(process.ports, { event, remainingMs: 180_000, overlap: false, start });
    };
    every(world, 60_000, () => [1, 2].forEach(tick));
    for (let count = 0; count < 2; count++) await world.startNode({ endpoint: 'a', ...node });
    await world.untilPlaced();
    await world.advance(10_000);
    world.table.colocate(PARTITIONS.state, ...CONTROL_PARTITIONS.map((name) => PARTITIONS[name]));
    await steadyTraffic(world, keysOf(8), { everyMs: 40, type: () => 'Grow' });
    await world.advance(5000);
    return { world, shifts };
  }

  it('the leader stays, no lane moves, a request is answered, and the next shifts take their seats', async () => {
    const { world, shifts } = await hotWorld();
    const before = { owners: owners(world), term: world.inspect.lease.leaderTerm };
    await world.advance(20_000);
    await world.run(storeRequest(world.spawn('operator').ports, { kind: 'pause', endpoint: 'b' }));
    await world.advance(3500);

    expect(world.inspect.table.paused).toEqual(['b']);
    expect({ owners: owners(world), term: world.inspect.lease.leaderTerm }).toEqual(before);
    expect(decisions(world, 'node-dead')).toEqual([]);
    await world.advance(70_000 - world.now);
    expect(shifts).toHaveLength(4);
    expect(world.meter.total({ target: PARTITIONS.state }).throttled).toBeGreaterThan(100);
    expect(world.meter.total(CONTROL_CALLS).throttled).toBe(0);
  });

  it('the standby takes over from a leader that dies, as soon as ever', async () => {
    const { world, shifts } = await hotWorld();
    const { holder, leaderTerm } = world.inspect.lease;
    shifts.find(({ name }) => holder.startsWith(name)).crash();
    await world.advance(4500);
    expect(world.inspect.lease.leaderTerm).toBe(leaderTerm + 1);
    expect(decisions(world, 'leader').at(-1).what).toMatch(/router-2 leads/);
    expect(world.meter.total(CONTROL_CALLS).throttled).toBe(0);
  });
});

describe('an upgrade from release 0.1', () => {
  /** Starts something whose process has the old release's store, and whose heartbeats name no protocol. */
  function asOldRelease(world, start) {
    const spawn = jest.spyOn(world, 'spawn').mockImplementationOnce((...args) => {
      spawn.mockRestore();
      const process = world.spawn(...args);
      const { topics } = process.ports;
      const unversioned = ({ body }) => ({
        body: CONTROL_MESSAGE.encode({ ...CONTROL_MESSAGE.decode(body), protocol: undefined }),
      });
      const publish = (arn, messages) =>
        topics.publish(arn, arn.endsWith('.fifo') ? messages : messages.map(unversioned));
      Object.assign(process.ports, { store: oldStore(world, process), topics: { publish } });
      return process;
    });
    return start();
  }

  /** One old node is left, and one old router is the standby. An operator has made a move. */
  async function halfUpgraded(seed) {
    const world = await story([], { seed, config: { routers: 3 }, routers: 2, latencyMs: [2, 40], isUpgraded: true });
    const problems = [];
    const authority = new Authority(world, (...problem) => problems.push(problem.join(': ')));
    world.inspect.onChange((before, after) => authority.changed(before, after));
    world.network.observers.add((call, result) => authority.served(call, result));
    const oldRouter = asOldRelease(world, () => world.startRouter(3));
    const oldNode = await asOldRelease(world, () => world.startNode({ endpoint: 'b', ...LOGGING }));
    await world.advance(2000);
    for (const endpoint of ['a', 'b']) await world.startNode({ endpoint, ...LOGGING });
    await world.untilPlaced();
    await world.ask({ kind: 'move', types: ['Work'], to: 'b' });
    return { world, oldRouter, oldNode, problems };
  }

  it('leaves the items where an old node and an old router can use them, for as long as the node lives', async () => {
    const { world, oldRouter, oldNode, problems } = await halfUpgraded(1);
    const traffic = await steadyTraffic(world, keysOf(20));
    for (const router of world.routers) if (router !== oldRouter) router.crash();
    await world.advance(10_000);
    expect(world.leader()).toBe(oldRouter);
    world.startRouter(1);
    await oldRouter.stop();
    await world.advance(10_000);
    await traffic.finish();

    expect(world.leader().seat).toBe(1);
    expect(
      world.handled().filter(({ node, startedAt }) => node === oldNode.name && startedAt > world.now - 5000),
    ).not.toEqual([]);
    expect([movedPartitions(world), problems]).toEqual([[], []]);
    expectExactState(world, traffic.sent);
  });

  it('can be rolled back for an hour after the deploy, although every node is new', async () => {
    const world = await story([], { isUpgraded: true });
    await world.run(write(world.ports, DEPLOYMENT, DEPLOYMENT_KEY, world.deployment));
    await world.deploy(configWith());
    await world.advance(2000);
    await world.startNode({ endpoint: 'a', ...LOGGING });
    await skip(world, 59 * MINUTE_MS);
    expect([world.inspect.table.protocol, movedPartitions(world)]).toEqual([undefined, []]);

    await skip(world, MINUTE_MS);
    expect([world.inspect.table.protocol, movedPartitions(world)]).toEqual([2, ['lease', 'table']]);
  });

  // The leader's writes from the sealing one on: the table and the lease, each to the main and then the control table.
  const cases = ['crash', 'freeze', 'lost', 'late'].flatMap((fault) => range(4).map((write) => [fault, write]));

  it.each(cases)('keeps one leader and the move through a %s at write %i of moving the items', async (fault, write) => {
    const { world, oldRouter, oldNode, problems } = await halfUpgraded(write + 1);
    const traffic = await steadyTraffic(world, keysOf(20), { everyMs: 100 });
    const leader = world.leader();
    let [writes, struck] = [0, false];
    world.network.interceptors.add(({ process, operation, target, input }) => {
      if (process !== leader || operation !== 'put' || !['table', 'lease'].includes(target)) return undefined;
      if ((writes === 0 && !input.rev.startsWith('moved')) || writes++ !== write) return undefined;
      struck = true;
      if (fault === 'lost' || fault === 'late') return { fails: fault, delayMs: 2000 };
      leader[fault]({ stallClock: true });
      world.time.after(8000, () => leader.thaw());
      return {};
    });
    await oldNode.stop();
    await world.advance(15_000);
    await oldRouter.stop();
    await world.advance(10_000);
    await traffic.finish();

    expect([struck, problems, movedPartitions(world)]).toEqual([true, [], ['lease', 'table']]);
    expect(new Set(world.handled().map(({ endpoint }) => endpoint))).toEqual(new Set(['b']));
    expectExactState(world, traffic.sent);
  });
});
