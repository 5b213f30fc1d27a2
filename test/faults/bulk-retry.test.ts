import { discard } from '../../lib/admin/discard';
import { retry } from '../../lib/admin/retry';
import { saveParked, waitingRecord } from '../../lib/parking/store';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { OPERATOR, range } from '../stories/kit';
import { defaultWorld, every, failedKeys, HOUR_MS } from './kit';

const PARKED = { target: PARTITIONS.parked };

/** Each key has one failed command, with the others waiting behind it. */
async function worldWithParked({ keys, each, bodyBytes }) {
  const handled = new Map();
  const handlers = { Work: ({ key, body }) => void handled.set(key, [...(handled.get(key) ?? []), body.n]) };
  const world = await defaultWorld([]);
  const recordOf = (key, n) => {
    const raw = JSON.stringify({ n, bulk: 'x'.repeat(bodyBytes) });
    const message = { id: `${key}-${n}`, type: 'Work', key, raw, sentAt: 0, sequence: String(n + 1) };
    const at = { group: key, chain: 'a', source: world.deployment.entryId, generation: 1, message };
    return { ...waitingRecord(world.ports, at), ...(n === 0 && { status: 'failed', round: 1, error: 'broken' }) };
  };
  const records = range(keys).flatMap((key) => range(each).map((n) => recordOf(`key-${key}`, n)));
  await world.run(Promise.all(records.map((record) => saveParked(world.ports, record))));
  const node = { endpoint: 'a', aggregate: { name: 'x' }, handlers };
  for (let count = 0; count < 4; count++) await world.startNode(node);
  await world.untilPlaced();
  await world.advance(5000);
  world.meter.reset();
  return { world, handled, operator: world.spawn('operator').ports };
}

/** Follows the write units of each second. The function returned checks that they left room for live parking. */
function watchQuota(world) {
  const totals = [];
  const stop = every(world, 1000, () => totals.push(world.meter.total(PARKED).writeUnits));
  return () => {
    stop();
    expect(world.meter.total().throttled).toBe(0);
    const peak = Math.max(...totals.map((total, second) => total - (totals[second - 1] ?? 0)));
    expect(peak).toBeGreaterThan(300);
    expect(peak).toBeLessThan(800);
  };
}

describe('the parked records share a partition that takes 1,000 write units a second', () => {
  it.each([
    { keys: 400, each: 10, bodyBytes: 100 },
    { keys: 600, each: 1, bodyBytes: 100 },
    { keys: 200, each: 2, bodyBytes: 8000 },
    { keys: 3, each: 400, bodyBytes: 8000 },
  ])('a retry of $keys keys with $each commands of $bodyBytes bytes each leaves room', async (parked) => {
    const { world, handled, operator } = await worldWithParked(parked);
    const expectRoomLeft = watchQuota(world);
    await world.run(retry(operator, OPERATOR, {}));
    await world.untilIdle(HOUR_MS);

    expectRoomLeft();
    expect(world.inspect.parked()).toEqual([]);
    expect([...handled.values()]).toEqual(Array(parked.keys).fill(range(parked.each)));
  });

  it('a retry sets nothing going while it lists, so it cannot retry a failure that it has caused', async () => {
    const { world, handled, operator } = await worldWithParked({ keys: 300, each: 4, bodyBytes: 8000 });
    const handledWhileListing = [];
    await world.run(retry(operator, OPERATOR, {}, { onProgress: () => handledWhileListing.push(handled.size) }));

    expect(handledWhileListing).toEqual(Array(12).fill(0));
  });

  it("a chain stays failed until its turn, so that the leader's sweep cannot start it early", async () => {
    const { world, handled, operator } = await worldWithParked({ keys: 3, each: 50, bodyBytes: 8000 });
    await world.run(retry(operator, OPERATOR, {}));
    await world.until(() => handled.size);

    expect(failedKeys(world)).toHaveLength(2);
  });

  it.each([
    { keys: 300, each: 10, bodyBytes: 100 },
    { keys: 200, each: 2, bodyBytes: 8000 },
  ])('a discard of $keys keys with $each commands of $bodyBytes bytes each leaves room', async (parked) => {
    const { world, handled, operator } = await worldWithParked(parked);
    const expectRoomLeft = watchQuota(world);
    const { discarded } = await world.run(discard(operator, OPERATOR, {}));
    await world.untilIdle();

    expectRoomLeft();
    expect([discarded, handled.size, world.inspect.parked()]).toEqual([parked.keys * parked.each, 0, []]);
  });
});
