import { createHash } from 'node:crypto';
import { readLease, writeLease } from '../../lib/cluster/lease-store';
import { single } from '../../lib/platform/store/items';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { currentGeneration } from '../../lib/protocol/routing-table';
import { TIMING } from '../../lib/protocol/timing';
import { TableCopy } from '../../lib/router/forwarding/table-copy';
import { regenerate } from '../../lib/routing/generations';
import { storeRequest } from '../../lib/routing/request-store';
import { requireTable, writeTable } from '../../lib/routing/table-store';
import { range } from '../stories/kit';
import { defaultWorld, enqueue, every } from './kit';

const WORKER = { handlers: { Work() {} } };
const DESTINATION = { ...WORKER, endpoint: 'b' };
const MOVE = { kind: 'move', types: ['Work'], to: 'b' };
const NOTICE_WRITE = { operation: 'put', target: PARTITIONS.rules };
const configOf = (routes = []) => ({
  forwarding: 'parallel',
  endpoints: { a: { lanes: 4 }, b: { lanes: 1 } },
  routes: [...routes, { type: '*', to: 'a' }],
});
const generationOf = (world) => currentGeneration(world.inspect.table).number;

describe('parallel forwarders with a routing table of 40 KB', () => {
  const unlike = (n) => createHash('sha512').update(String(n)).digest('hex');
  const config = configOf(range(560).map((n) => ({ type: `T${unlike(n)}`, to: 'a' })));
  const forwarders = { process: /^forwarder/, target: PARTITIONS.table };

  async function busyWorld() {
    const world = await defaultWorld([], { config });
    expect(world.inspect.controlItem(single(PARTITIONS.table)).blob.length).toBeGreaterThan(40_000);
    for (const n of range(50)) world.startForwarder(`forwarder-${n}`);
    every(world, 1, (n) => enqueue(world, 'Work', `key-${n % 500}`));
    await world.advance(3000);
    world.meter.reset();
    return world;
  }

  it('forward 1,000 commands a second with no read of the table', async () => {
    const world = await busyWorld();
    await world.advance(2000);

    expect(world.meter.total(forwarders).readUnits).toBe(0);
    expect(world.queue(world.deployment.entryQueueUrl).depth).toBeLessThan(200);
  });

  it("go on with no leader, and leave half of the table's reads to nodes' leases", async () => {
    const world = await busyWorld();
    for (const router of world.routers) router.crash();
    await world.advance(4000);
    world.meter.reset();
    const entry = world.queue(world.deployment.entryQueueUrl);
    const before = entry.depth;
    await world.advance(2000);

    expect(world.meter.total(forwarders).readUnits / 2).toBeLessThan(1600);
    const forwardedPerSecond = 1000 - (entry.depth - before) / 2;
    expect(forwardedPerSecond).toBeGreaterThan(500);
  });
});

describe('a parallel forwarder never confirms a generation that has ended', () => {
  /** Confirms generation 1 nonstop, and counts the answers that were already untrue when they were asked for. */
  async function confirmingWorld() {
    const world = await defaultWorld([WORKER, DESTINATION], { config: configOf() });
    const process = world.spawn('forwarder');
    const copy = new TableCopy(process.ports);
    const answers = { right: 0, wrong: 0, refused: 0 };
    void (async () => {
      for (;;) {
        const hasEnded = generationOf(world) > 1;
        answers[currentGeneration(await copy.confirm()).number === 1 ? (hasEnded ? 'wrong' : 'right') : 'refused']++;
      }
    })();
    await world.advance(3000);
    expect(world.meter.total({ process: 'forwarder', target: PARTITIONS.rules }).requests).toBeGreaterThan(50);
    const expectExact = async () => {
      await world.advance(4000);
      expect(answers.wrong).toBe(0);
      expect(answers.refused).toBeGreaterThan(0);
    };
    return { world, expectExact };
  }

  /** Does what a router of release 0.1 does once the lease is free: it knows nothing of the notice. */
  async function moveAsOlderRouter({ ports }) {
    const [lease, { value, rev }] = [await readLease(ports), await requireTable(ports)];
    const leaderTerm = lease.value.leaderTerm + 1;
    await writeLease(ports, { holder: 'router-2~old', leaderTerm, renewedAt: 0 }, lease.rev);
    const moved = regenerate({ ...value, overrides: { ...value.overrides, moves: [{ type: 'Work', to: 'b' }] } });
    await writeTable(ports, { ...moved, leaderTerm, version: value.version + 1 }, rev);
  }

  it('when the leader begins another', async () => {
    const { world, expectExact } = await confirmingWorld();
    await world.ask(MOVE);
    await expectExact();
  });

  it.each([0, 8000])('%i ms after the leader crashes, when the next one cannot reach the notice', async (ms) => {
    const { world, expectExact } = await confirmingWorld();
    world.hold({ process: world.routers[1], target: PARTITIONS.rules });
    world.leader().crash();
    await world.advance(ms);
    await world.ask(MOVE);
    await expectExact();
  });

  it('when a notice that timed out lands after its withdrawal', async () => {
    const { world, expectExact } = await confirmingWorld();
    world.intercept(NOTICE_WRITE, { fails: 'late', delayMs: 3000 }, 1);
    const { deploymentRev } = world.inspect.table;
    await world.deploy({ name: 'faults', ...configOf() });
    await world.until(() => world.inspect.table.deploymentRev !== deploymentRev);
    const tableWrites = world.hold({ operation: 'put', target: PARTITIONS.table });
    await world.run(storeRequest(world.ports, MOVE));
    await world.until(() => tableWrites.calls.length > 0);
    await world.advance(world.network.quietAt - world.now + 200);
    world.hold(NOTICE_WRITE);
    tableWrites.release();
    await expectExact();
  });

  it.each([
    ['crashes', async (world) => (world.leader().crash(), world.advance(TIMING.leaderLeaseMs))],
    ['stops', (world) => (void world.leader().stop(), world.until(() => world.inspect.lease.released))],
  ])('when the leader %s, and a router of an older release begins another', async (_how, endTerm) => {
    const { world, expectExact } = await confirmingWorld();
    world.routers[1].crash();
    await endTerm(world);
    await world.run(moveAsOlderRouter(world));
    await expectExact();
  });
});

describe('a leader that cannot withdraw the rules notice', () => {
  it('begins no generation, and still gives away the lanes of a dead node', async () => {
    const world = await defaultWorld([WORKER, WORKER, DESTINATION], { config: configOf() });
    const writes = world.hold(NOTICE_WRITE);
    await world.run(storeRequest(world.ports, MOVE));
    await world.until(() => writes.calls.length > 0);
    world.ownerOf('a', 'k').crash();
    await world.until(() => world.ownerOf('a', 'k')?.alive, 7000);
    expect(generationOf(world)).toBe(1);

    writes.release();
    await world.until(() => generationOf(world) === 2, 2000);
  });

  it('lets its lease run out when it stops', async () => {
    const world = await defaultWorld([], { config: { ...configOf(), routers: 1 } });
    await world.advance(1000);
    world.hold(NOTICE_WRITE);
    await world.leader().stop();
    expect(world.inspect.lease.released).toBeUndefined();
  });
});
