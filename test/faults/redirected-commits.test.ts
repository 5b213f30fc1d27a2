// A redirected command is committed at its destination, and its record does not go in the ordinary way.
import { discard } from '../../lib/admin/discard';
import { eraseKeys } from '../../lib/admin/erase';
import { retry } from '../../lib/admin/retry';
import { changeRedirects } from '../../lib/parking/redirect-store';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { OPERATOR } from '../stories/kit';
import { Count, enqueue, MINUTE_MS, ownStore, skip } from './kit';
import {
  callsOf,
  configOf,
  counter,
  errorsOf,
  isDelete,
  retryAll,
  settle,
  start,
  stateOf,
  untilFailed,
} from './small-contexts';

const redirect = (world, from, to) => world.run(changeRedirects(world.ports, () => [{ from, to }]));
const Fail = () => JSON.parse('');

describe('a repeat of a redirected command runs in neither aggregate', () => {
  async function redirected(aggregate) {
    let isBroken = true;
    const source = { aggregate: { name: 'n' }, handlers: { Pay: (c, ctx) => (isBroken ? Fail() : Count(c, ctx)) } };
    const target = { endpoint: 'b', aggregate, handlers: { Pay: Count } };
    const world = await start([source, target], configOf('ab', { Pay: 'a' }));
    enqueue(world, 'Pay', 'k', {}, 'x');
    await world.until(() => errorsOf(world).length);
    await world.untilIdle();
    isBroken = false;
    await redirect(world, 'a', 'b');
    return { world, target, attempts: callsOf(world, 'Pay').length };
  }
  async function crashAfterCommit(world) {
    const doomed = world.nodes[1];
    void retry(world.ports, OPERATOR, {});
    await world.untilCall({ process: doomed, operation: 'put', target: PARTITIONS.state });
    doomed.crash();
    await world.advance(10_000);
  }
  async function repeat(world) {
    expect(errorsOf(world)).toEqual([]);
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
    await crashAfterCommit(world);
    expect(stateOf(world, 'm')).toBe(1);
    expect(await world.run(discard(world.ports, OPERATOR, {}))).toMatchObject({ discarded: 1, mayHaveApplied: 1 });
    await world.startNode(target);
    await world.advance(10_000);
    await repeat(world);
    expect({ source: stateOf(world, 'n'), target: stateOf(world, 'm') }).toEqual({ source: undefined, target: 1 });
  });

  it('if its node dies after the commit, and the next has the aggregate under another name', async () => {
    const { world, target } = await redirected({ name: 'm' });
    await crashAfterCommit(world);
    await world.startNode({ ...target, aggregate: { name: 'renamed' } });
    await world.advance(10_000);
    await repeat(world);
    expect(['n', 'm', 'renamed'].map((name) => stateOf(world, name))).toEqual([undefined, 1, undefined]);
  });
});

describe('a node parks a command and dies before it acknowledges, and a redirect has the command applied', () => {
  it('its lane does not have it applied again, although the source has no aggregate', async () => {
    let isBroken = true;
    const source = {
      endpoint: 'a',
      handlers: { Pay: (_c, ctx) => (isBroken ? Fail() : ctx.send('Count', 'k')) },
    };
    const ledger = { endpoint: 'b', aggregate: { name: 'n' }, handlers: { Pay: Count, Count } };
    const world = await start([source, ledger], configOf('ab', { Pay: 'a', Count: 'b' }));
    world.hold({ process: world.nodes[0], where: isDelete });
    enqueue(world, 'Pay', 'k', {}, 'x');
    await world.until(() => world.inspect.parked().length, 10 * MINUTE_MS);
    world.nodes[0].crash();
    await redirect(world, 'a', 'b');
    await retryAll(world);
    await world.until(() => world.inspect.parked().length === 0, 10 * MINUTE_MS);
    expect(stateOf(world, 'n')).toBe(1);
    isBroken = false;
    await world.startNode(source);
    await world.advance(10_000);
    await settle(world);
    expect(stateOf(world, 'n')).toBe(1);
  });
});

it('a redirected command that was applied is not "rejected" after an erasure, if its node died before it told the source', async () => {
  const source = { aggregate: { name: 'n' }, handlers: { Pay: Fail } };
  const target = {
    endpoint: 'b',
    aggregate: { name: 'm' },
    handlers: { Pay: (_c, ctx) => ctx.send('Count', 'payee') },
  };
  const world = await start([source, target, counter('c', 'z')], configOf('abc', { Pay: 'a', Count: 'c' }));
  enqueue(world, 'Pay', 'k', {}, 'x');
  await untilFailed(world);
  await redirect(world, 'a', 'b');
  void retry(world.ports, OPERATOR, {});
  await world.untilCall({ process: world.nodes[1], operation: 'put', target: PARTITIONS.state });
  world.hold({ process: world.nodes[1], operation: 'put', target: PARTITIONS.state });
  await world.advance(2000);
  world.nodes[1].crash();
  await world.advance(10_000);
  expect(world.inspect.state('z', 'payee')).toBe(1);
  await world.run(eraseKeys(world.ports, OPERATOR, ['k']));
  await skip(world, 6 * MINUTE_MS);
  expect((await world.request('Pay', 'k', {}, { id: 'x' })).status).toBe('applied');
});
