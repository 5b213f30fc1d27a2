// A redirected command is committed at its destination, and its record does not go in the ordinary way.
import { discard } from '../../lib/admin/discard';
import { retry } from '../../lib/admin/retry';
import { changeRedirects } from '../../lib/parking/redirect-store';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { OPERATOR } from '../stories/kit';
import { Count, enqueue, MINUTE_MS, ownStore, skip } from './kit';
import { callsOf, configOf, retryAll, settle, start, stateOf } from './small-contexts';

const errors = (world) => world.inspect.parked().map(({ error }) => error?.split(':')[0]);
const Fail = () => JSON.parse('');

describe('a repeat of a redirected command runs in neither aggregate', () => {
  async function redirected(aggregate) {
    let isBroken = true;
    const source = { aggregate: { name: 'n' }, handlers: { Pay: (c, ctx) => (isBroken ? Fail() : Count(c, ctx)) } };
    const target = { endpoint: 'b', aggregate, handlers: { Pay: Count } };
    const world = await start([source, target], configOf('ab', { Pay: 'a' }));
    enqueue(world, 'Pay', 'k', {}, 'x');
    await world.until(() => errors(world).length);
    await world.untilIdle();
    isBroken = false;
    await world.run(changeRedirects(world.ports, () => [{ from: 'a', to: 'b' }]));
    return { world, target, attempts: callsOf(world, 'Pay').length };
  }
  async function repeat(world) {
    expect(errors(world)).toEqual([]);
    await skip(world, 6 * MINUTE_MS);
    enqueue(world, 'Pay', 'k', {}, 'x');
    await settle(world);
  }

  it("if the user's store loses the reply to the save of its last attempt", async () => {
    const { stored, aggregate } = ownStore();
    let saves = 0;
    function save(key, commit) {
      if (++saves === attempts) aggregate.save(key, commit);
      throw new Error('the connection was reset');
    }
    const { world, attempts } = await redirected({ ...aggregate, name: 'm', save });
    await retryAll(world);
    await world.until(() => stored.has('k'), 5 * MINUTE_MS);
    await settle(world);
    await repeat(world);
    expect({ source: stateOf(world, 'n'), target: stored.get('k').state }).toEqual({ source: undefined, target: 1 });
  });

  it('if its node dies after the commit, and its record is discarded', async () => {
    const { world, target } = await redirected({ name: 'm' });
    const doomed = world.nodes[1];
    void retry(world.ports, OPERATOR, {});
    await world.untilCall({ process: doomed, operation: 'put', target: PARTITIONS.state });
    doomed.crash();
    await world.advance(10_000);
    expect(stateOf(world, 'm')).toBe(1);
    expect(await world.run(discard(world.ports, OPERATOR, {}))).toMatchObject({ discarded: 1, mayHaveApplied: 1 });
    await world.startNode(target);
    await world.advance(10_000);
    await repeat(world);
    expect({ source: stateOf(world, 'n'), target: stateOf(world, 'm') }).toEqual({ source: undefined, target: 1 });
  });

  it('if its node dies after the commit, and the next has the aggregate under another name', async () => {
    const { world, target } = await redirected({ name: 'm' });
    const doomed = world.nodes[1];
    void retry(world.ports, OPERATOR, {});
    await world.untilCall({ process: doomed, operation: 'put', target: PARTITIONS.state });
    doomed.crash();
    await world.advance(10_000);
    await world.startNode({ ...target, aggregate: { name: 'renamed' } });
    await world.advance(10_000);
    await repeat(world);
    expect(['n', 'm', 'renamed'].map((name) => stateOf(world, name))).toEqual([undefined, 1, undefined]);
  });
});
