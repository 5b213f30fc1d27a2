import { ask } from '../../lib/admin/ask';
import { retry } from '../../lib/admin/retry';
import { readStatus } from '../../lib/admin/status';
import { Unavailable } from '../../lib/node/errors';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { enqueue, every } from '../faults/kit';
import { deployed, MINUTE } from './kit';

const ACTOR = { who: 'test' };

async function asleep(options) {
  const world = await deployed(options);
  await world.untilAsleep();
  await world.advance(5000);
  return world;
}

describe('a context with no work', () => {
  it('shows heartbeats after its deploy, and ends every shift 20 s after the last command', async () => {
    const world = await deployed();
    await world.untilAsleep();
    expect(world.reports.at(-1).endpoints[0]).toMatchObject({ isAsleep: true, unownedLanes: 0 });
    expect(world.reports.some(({ endpoints }) => endpoints[0].heartbeats > 0)).toBe(true);
    await world.timeCommand('a');
    const ms = await world.untilAsleep();
    expect(ms).toBeGreaterThan(20_000);
    expect(ms).toBeLessThan(22_000);
    expect(world.inspect.lease.released).toBe(true);
    expect(world.inspect.table.lanes.filter(({ owner }) => owner)).toEqual([]);
    expect(world.decisions().slice(-3)).toEqual(expect.arrayContaining(['a falls asleep', 'the context falls asleep']));
  });

  it('sleeps on time although SQS goes on counting the last command for a minute', async () => {
    const world = await asleep();
    const entry = world.queue(world.deployment.entryQueueUrl);
    const sentAt = world.now;
    await world.timeCommand('a');
    Object.defineProperty(entry, 'depth', { get: () => Number(world.now < sentAt + MINUTE) });
    expect(await world.untilAsleep()).toBeLessThan(22_000);
    const { leaderTerm } = world.inspect.lease;
    await world.advance(2 * MINUTE);
    expect(world.inspect.lease.leaderTerm).toBe(leaderTerm);
  });

  it('stays asleep, reports each minute, and is not woken by status', async () => {
    const world = await asleep();
    const [shifts, reports] = [world.nodes.length, world.sleepReports.length];
    const { leaderTerm } = world.inspect.lease;
    await world.run(readStatus(world.ports));
    await world.advance(120 * MINUTE);
    expect([world.nodes.length, world.inspect.lease.leaderTerm]).toEqual([shifts, leaderTerm]);
    expect(Math.abs(world.sleepReports.length - reports - 120)).toBeLessThanOrEqual(1);
  });

  it.each([
    [{ sleepAfterSeconds: false }, {}, { routers: 2, nodes: 1 }],
    [{ forwarding: 'leader' }, {}, { routers: 2, nodes: 0 }],
    [{ forwarding: 'parallel' }, {}, { routers: 0, nodes: 0 }],
    [{}, { minCount: 2 }, { routers: 1, nodes: 2 }],
  ])('with the config %j and the nodes %j keeps %j', async (config, a, { routers, nodes }) => {
    const world = await deployed({ config, nodes: { a } });
    await world.advance(2 * MINUTE);
    const shifts = world.routers.filter(({ alive }) => alive);
    expect({ routers: shifts.length, nodes: world.nodesOf('a').length }).toEqual({ routers, nodes });
    expect(await world.timeCommand('a')).toBeLessThan(3000);
  });
});

describe('a sleeping context wakes', () => {
  it('for a command within a second, and within three from cold', async () => {
    const world = await asleep();
    const warm = [];
    for (let round = 0; round < 5; round++) {
      warm.push(await world.timeCommand('a'));
      await world.untilAsleep();
    }
    expect(warm.sort((a, b) => a - b)[2]).toBeLessThan(1000);
    for (const one of world.lambda.functions.values()) one.cool();
    expect(await world.timeCommand('a')).toBeLessThan(3000);
  });

  it('only the endpoint that has work, which lets the other sleep while it is busy', async () => {
    const world = await asleep({ nodes: { a: {}, b: {} } });
    const nodesOfB = () => world.nodes.filter(({ endpoint }) => endpoint === 'b').length;
    const before = nodesOfB();
    every(world, 5000, () => enqueue(world, 'a', 'k'));
    await world.advance(MINUTE);
    expect(nodesOfB()).toBe(before);
    expect(await world.timeCommand('b')).toBeLessThan(3000);
    expect(await world.until(() => world.nodesOf('b').length === 0)).toBeLessThan(25_000);
    expect(world.nodesOf('a')).toHaveLength(1);
  });

  it('for an event', async () => {
    const world = await asleep({
      nodes: { a: { handlers: { Paid() {} } } },
      config: { subscriptions: { Paid: ['a'] } },
    });
    await world.publish('Paid', 'k');
    expect(await world.until(() => world.handled().length === 1)).toBeLessThan(3000);
  });

  it('for a retry, having slept with the failure parked and counted', async () => {
    let isFixed = false;
    const a = () => {
      if (!isFixed) throw new Error('a bug');
    };
    const world = await asleep({ nodes: { a: { handlers: { a }, retry: { attempts: 1 } } } });
    await world.timeCommand('a');
    await world.untilAsleep();
    await world.advance(MINUTE + 5000);
    expect(world.sleepReports.at(-1).parked).toBe(1);
    isFixed = true;
    await world.run(retry(world.ports, ACTOR, {}));
    expect(await world.until(() => world.handled().length === 1)).toBeLessThan(5000);
  });

  it("for an operator's move, which is checked against the sleeping nodes' handlers", async () => {
    const world = await asleep({ nodes: { a: {}, b: { handlers: { a() {} } }, c: {} } });
    const move = (to) => world.run(ask(world.ports, ACTOR, { kind: 'move', types: ['a'], to }));
    expect(await move('c')).toMatchObject({ refused: { code: 'missing-handler' } });
    await world.untilAsleep();
    expect(await move('b')).toMatchObject({ generation: 2 });
    await world.timeCommand('a');
    expect(world.calls.map(({ endpoint }) => endpoint)).toEqual(['b']);
    await world.untilAsleep();
    expect([world.inspect.table.generations.length, world.inspect.parked()]).toEqual([1, []]);
  });

  it('for a deploy of the config or of the nodes', async () => {
    const world = await asleep();
    await world.deploy({ ...world.deployment.config, sleepAfterSeconds: 5 });
    expect(await world.until(() => world.inspect.table.deployment.config.sleepAfterSeconds === 5)).toBeLessThan(3000);
    await world.untilAsleep();
    await world.run(world.stack.deployNodes({ endpoint: 'a', node: () => ({ handlers: { aNew() {} } }) }));
    expect(await world.until(() => world.inspect.table.abilities.a.includes('aNew'))).toBeLessThan(4000);
  });

  it('for a node in a container, and keeps one router for as long as that lives', async () => {
    const world = await asleep({ nodes: { a: null } });
    enqueue(world, 'a', 'k');
    await world.advance(MINUTE + 5000);
    expect([world.isAsleep(), world.sleepReports.at(-1).unattended.get('a')]).toEqual([true, 1]);
    const node = await world.startNode({ endpoint: 'a', name: 'box', handlers: { a() {} } });
    expect(await world.until(() => world.handled().length === 1)).toBeLessThan(6000);
    await world.advance(3 * MINUTE);
    expect([world.scale().mode, world.leader()?.name]).toEqual(['light', 'router-1']);
    await node.stop();
    await world.untilAsleep(MINUTE);
  });

  it('at the next tick for a container that cannot ask, as one of the first release cannot', async () => {
    const world = await asleep({ nodes: { a: null } });
    world.intercept({ operation: 'send', where: ({ process }) => process.name === 'box' }, { fails: 'refused' });
    await world.startNode({ endpoint: 'a', name: 'box', handlers: { a() {} } });
    expect(await world.timeCommand('a')).toBeLessThan(70_000);
  });

  it.each([10_000, 45_000, 100_000, 3 * 3_600_000])(
    'for a timer %d ms ahead, and sleeps until it is near',
    async (afterMs) => {
      const world = await asleep();
      const dueAt = world.now + afterMs;
      await world.send('a', 'k', {}, { afterMs });
      await world.advance(Math.max(0, afterMs - 90_000));
      if (afterMs > 90_000) expect(world.scale().mode).toBe('asleep');
      await world.until(() => world.calls.length > 0);
      expect(world.now - dueAt).toBeGreaterThanOrEqual(0);
      expect(world.now - dueAt).toBeLessThan(3000);
      await world.untilAsleep(MINUTE);
    },
  );
});

describe('work that cannot be done', () => {
  it('keeps nothing awake while its endpoint is paused, and runs once that is resumed', async () => {
    const world = await asleep();
    await world.run(ask(world.ports, ACTOR, { kind: 'pause', endpoint: 'a' }));
    const stop = every(world, 3000, () => enqueue(world, 'a', 'k'));
    await world.advance(MINUTE);
    const shifts = world.nodes.length;
    await world.advance(3 * MINUTE);
    stop();
    expect([world.nodes.length, world.calls.length]).toEqual([shifts, 0]);
    await world.untilAsleep();
    await world.advance(MINUTE + 5000);
    expect(world.sleepReports.at(-1).unattended.get('a')).toBeGreaterThan(70);
    await world.run(ask(world.ports, ACTOR, { kind: 'resume', endpoint: 'a' }));
    expect(await world.untilIdle()).toBeLessThan(6000);
  });

  it('keeps a long back-off through a change of shift', async () => {
    const a = () => Promise.reject(new Error('a bug'));
    const world = await asleep({ lanes: 1, nodes: { a: { handlers: { a }, retry: { backoffMs: 90_000 } } } });
    await world.timeCommand('a');
    const failedAt = world.now;
    await world.advance(5000);
    await world.run(world.nodesOf('a')[0].stop());
    await world.until(() => world.calls.length === 2, 2 * MINUTE);
    expect([world.nodes.length, Math.round((world.now - failedAt) / 1000)]).toEqual([3, 90]);
  });

  it('sleeps through most of a long outage, and still wakes for other commands', async () => {
    let isDown = true;
    const aDown = () => {
      if (isDown) throw new Unavailable('the bank is down');
    };
    const world = await asleep({ nodes: { a: { handlers: { aDown } } } });
    for (const key of ['x', 'y', 'z']) enqueue(world, 'aDown', key);
    await world
      .untilAsleep(7 * MINUTE)
      .then(() => world.advance(5000))
      .then(() => world.untilAsleep(7 * MINUTE));
    expect(world.scale().resting.a.wakeAt).toBeDefined();
    const seconds = () => world.lambda.functions.get('nodes-a').gbSeconds * 2;
    const before = seconds();
    await world.advance(15 * MINUTE);
    expect(seconds() - before).toBeLessThan(0.2 * 15 * 60);
    await world.untilAsleep();
    expect(await world.timeCommand('a')).toBeLessThan(3000);
    await world.untilAsleep();
    isDown = false;
    expect(await world.untilIdle(5 * MINUTE)).toBeLessThan(3 * MINUTE + 10_000);
    expect([world.handled().length, world.inspect.parked()]).toEqual([4, []]);
    await world.untilAsleep();
    expect(world.scale()).toMatchObject({
      napping: [],
      resting: { a: expect.not.objectContaining({ wakeAt: expect.anything() }) },
    });
  });
});

describe('no command is left behind', () => {
  it('whenever in the last seconds of a shift it comes', async () => {
    const world = await asleep({ config: { sleepAfterSeconds: 5 }, lanes: 2 });
    for (let afterMs = 500; afterMs < 7500; afterMs += afterMs < 5000 ? 900 : 110) {
      await world.timeCommand('a');
      await world.advance(afterMs);
      expect([afterMs, (await world.timeCommand('a')) < 3000]).toEqual([afterMs, true]);
      await world.untilAsleep();
    }
  });

  it('when every call to Lambda is lost', async () => {
    const world = await asleep();
    world.lambda.losesCalls = true;
    for (let round = 0; round < 4; round++) {
      expect(await world.timeCommand('a')).toBeLessThan(70_000);
      await world.untilAsleep();
      await world.advance(13_000);
    }
  });

  /** Leaves a command in the one lane of an awake endpoint, whose node's polls hang until `release`. */
  async function unseenCommand() {
    const world = await asleep({ lanes: 1 });
    await world.timeCommand('a');
    await world.advance(2500);
    const { release } = world.hold({ operation: 'receive', where: ({ process }) => process.name === 'a-1' });
    await world.timeCommand('a');
    enqueue(world, 'a', 'unseen');
    await world.advance(3000);
    return { world, release, isHandled: () => world.handled('unseen').length === 1 };
  }

  it("when it was sent before its endpoint became drowsy, and the node's polls hang", async () => {
    const { world, release, isHandled } = await unseenCommand();
    await world.advance(40_000);
    expect([world.scale().resting.a.state, isHandled()]).toEqual(['drowsy', false]);
    release();
    expect(await world.until(isHandled)).toBeLessThan(1000);
  });

  it('when no receive has shown it, since the lanes are counted once more', async () => {
    const { world, release, isHandled } = await unseenCommand();
    world.queue(world.deployment.laneUrls.a[0]).receive(0, 50, () => {});
    release();
    await world.untilAsleep(40_000);
    expect(isHandled()).toBe(false);
    await world.until(isHandled, 130_000);
  });

  it('when no receive has shown it, and the lanes could not be counted in the first minutes of the sleep', async () => {
    const { world, release, isHandled } = await unseenCommand();
    world.queue(world.deployment.laneUrls.a[0]).receive(0, 50, () => {});
    release();
    await world.untilAsleep(40_000);
    const recover = world.outage('SQS');
    await world.advance(5 * MINUTE);
    expect(isHandled()).toBe(false);
    recover();
    await world.until(isHandled, 130_000);
  });

  it('when the mapping has been switched off behind the back of a sleeping context', async () => {
    const world = await asleep({ stack: { switchMs: [5000, 5000] } });
    world.stack.mapping.switchTo('off');
    await world.until(() => world.stack.mapping.state === 'off');
    expect(await world.timeCommand('a')).toBeLessThan(70_000);
    await world.untilAsleep();
    expect(world.stack.mapping.state).toBe('on');
  });

  it('when the forwarder cannot run, since the leader then forwards', async () => {
    const world = await asleep();
    world.lambda.functions.get('forwarder').options.reserved = 0;
    expect(await world.timeCommand('a', 'k', 10 * MINUTE)).toBeLessThan(5 * MINUTE);
    await world.untilAsleep(5 * MINUTE);
  });

  it('when the request to wake cannot be stored, since its message stays in the entry queue', async () => {
    const world = await asleep();
    world.intercept({ operation: 'put', target: PARTITIONS.wake }, { fails: 'refused' }, 2);
    expect(await world.timeCommand('a')).toBeLessThan(8000);
  });

  it.each(['router', 'node'])('when the one %s of light traffic dies', async (victim) => {
    const world = await asleep();
    await world.timeCommand('a');
    await world.advance(8000);
    const [leader, node] = [world.leader(), world.nodesOf('a')[0]];
    (victim === 'router' ? leader : node).crash();
    const stop = every(world, 2500, () => enqueue(world, 'a', 'other'));
    expect(
      await world.until(
        () => world.leader() && world.ownerOf('a', 'k')?.alive && world.nodesOf('a')[0].health().lanes.length > 0,
      ),
    ).toBeLessThan(11_000);
    expect(await world.timeCommand('a')).toBeLessThan(4000);
    stop();
    await world.untilAsleep();
    expect(await world.timeCommand('a')).toBeLessThan(3000);
  });
});
