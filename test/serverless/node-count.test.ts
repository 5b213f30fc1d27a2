import fc from 'fast-check';
import { nextLoad } from '../../lib/scaling/load';
import { initialCount, nextNodeCount } from '../../lib/scaling/node-count';
import { check } from '../support/seeded';

/** The counts that an hour of a load brings. `loadAt` gives each lane's use of a node, and lanes are dealt out evenly. */
function countsFor(laneCount, loadAt, { commands = 100, ...node } = {}) {
  let state = initialCount(1, 0);
  const counts = [1];
  for (let now = 0; now < 3_600_000; now += 1000) {
    const nodes = Array.from({ length: state.count }, (_, index) => {
      const lanes = Array.from({ length: laneCount }, (__, lane) => lane).filter(
        (lane) => lane % state.count === index,
      );
      const asked = lanes.reduce((sum, lane) => sum + loadAt(lane, now), 0);
      const beat = { cpu: Math.min(1, asked), readyKeys: 20, hotKeys: [['k', 2]], outage: [], ...node };
      const progress = (handled) => ({ handled, rejected: 0, delayMs: handled * (asked > 1 ? 5000 : 30) });
      return {
        ...nextLoad(undefined, { ...beat, progress: progress(commands) }, { progress: progress(0) }, 1000),
        lanes: lanes.length,
      };
    });
    state = nextNodeCount(state, nodes, { most: laneCount, isSettled: true }, now);
    if (state.count !== counts.at(-1)) counts.push(state.count);
  }
  return counts;
}

const falls = (counts) => counts.filter((count, index) => count < counts[index - 1]).length;

describe('the number of nodes', () => {
  it('settles under any even load, where no node is full unless it has a single lane', () => {
    check(
      fc.property(fc.integer({ min: 1, max: 16 }), fc.integer({ min: 0, max: 120 }), (lanes, percent) => {
        const counts = countsFor(lanes, () => percent / 100);
        const lanesEach = Math.ceil(lanes / counts.at(-1));
        expect(lanesEach === 1 || (lanesEach * percent) / 100 <= 0.751).toBe(true);
        expect(
          counts.slice(counts.indexOf(Math.max(...counts))).every((count, at, all) => count <= (all[at - 1] ?? count)),
        ).toBe(true);
      }),
      15,
    );
  });

  it('falls at most a few times in an hour under a load that swings every few minutes', () => {
    for (const periodMs of [90_000, 150_000, 300_000]) {
      const counts = countsFor(16, (_, now) => (now % periodMs < 20_000 ? 0.4 : 0.01));
      expect(falls(counts)).toBeLessThanOrEqual(3);
    }
  });

  it('does not rise for a hot key or an outage, and does for the same load without them', () => {
    const load = (lane) => (lane === 0 ? 2 : 0);
    expect(countsFor(16, load, { hotKeys: [['k', 95]] })).toEqual([1]);
    expect(countsFor(16, load, { outage: ['Pay'], commands: 0 })).toEqual([1]);
    expect(countsFor(16, load).length).toBeGreaterThan(1);
  });

  it('follows the types that still work in an outage of another, and rises only if they are late', () => {
    const outage = ['Pay'];
    expect(countsFor(16, () => 0.1, { outage }).at(-1)).toBeGreaterThan(1);
    expect(countsFor(16, () => 0.01, { outage, busy: 0.9 })).toEqual([1]);
  });
});
