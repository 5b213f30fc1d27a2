// Faults that the simulation has found, each forced to happen.
import { discard } from '../../lib/admin/discard';
import { saveParked, waitingRecord } from '../../lib/parking/store';
import { sweepPage } from '../../lib/parking/sweeper';
import { ACTOR } from './operator';
import { CONFIG, movingKeys, setStage, withLanes } from './stage';

const PARALLEL = { ...CONFIG, forwarding: 'parallel' } as const;

describe('after a move has ended', () => {
  it('a forwarder that was idle through it sends nothing to the source', async () => {
    const { world, parked, move, untilRetired, laneUrl } = await setStage({ config: PARALLEL });
    world.startForwarder();
    await world.request('Add', 'k', { n: 1 });
    await move(['Add'], 'b');
    await untilRetired();
    world.meter.reset();
    await world.request('Add', 'k', { n: 2 });
    await world.untilIdle();
    expect([world.meter.total({ operation: 'send', target: laneUrl('a') }).requests, parked()]).toEqual([0, []]);
  });

  it('an event that the entry queue delivers again is not applied by its new subscriber too', async () => {
    const { world, state, move, untilRetired, laneUrl } = await setStage({ config: PARALLEL });
    const first = world.startForwarder();
    await world.publish('Added', 'k', { n: 1 });
    await world.untilCall({ operation: 'send', target: laneUrl('a') });
    first.crash();
    await move(['Added'], 'b');
    await untilRetired();
    world.startForwarder();
    await world.untilCall({ operation: 'send', target: laneUrl('b') });
    await world.untilIdle();
    expect(state()).toEqual([1]);
  });

  it('a late copy does not pass the fence of the lane that its type has come back to', async () => {
    const { world, state, parked, move, untilRetired, laneUrl, retryAll } = await setStage({ config: PARALLEL });
    const stale = world.startForwarder('stale', 3);
    const late = world.hold({ process: stale, operation: 'send', target: laneUrl('a') });
    const command = (n, ms) => ({ group: 'k', deduplicationId: `${n}`, body: JSON.stringify({ type: 'Add', n, ms }) });
    world.queue(world.deployment.entryQueueUrl).send([command(1, 0)]);
    await world.until(() => late.calls.length > 0);
    stale.crash();
    await move(['Add'], 'b');
    await untilRetired();
    await world.ask({ kind: 'pause', endpoint: 'b' });
    await world.advance(1000);
    world.startForwarder();
    await world.untilCall({ operation: 'send', target: laneUrl('b') });
    await world.advance(100);
    await move(['Add'], 'a');
    await world.advance(1000);
    late.release();
    await world.until(() => parked().length > 0);
    expect(world.calls).toEqual([]);
    await world.ask({ kind: 'resume', endpoint: 'b' });
    await retryAll();
    await world.untilIdle();
    expect([state(), parked()]).toEqual([[1], []]);
  });

  it("a late wake does not run a key's parked commands in its old lane as well", async () => {
    const { world, broken, untilRetired, laneUrl, retryAll } = await setStage({ nodes: ['a', 'a'] });
    const [key] = movingKeys(1);
    broken.add(1);
    await world.send('Add', key, { n: 1, ms: 20_000 });
    await world.untilIdle();
    const late = world.hold({ process: world.leader(), operation: 'send', target: laneUrl('a') });
    await retryAll();
    await world.until(() => late.calls.length > 0);
    world.leader().crash();
    const intake = world.hold({ operation: 'receive', target: world.deployment.entryQueueUrl });
    await world.deploy(withLanes(2));
    await world.until(() => world.inspect.table.generations.length === 2);
    await untilRetired();
    intake.release();
    await world.until(() => world.calls.length === 2);
    await world.advance(1000);
    late.release();
    await world.advance(1000);
    await world.untilIdle();
    expect(world.calls.map(({ outcome }) => outcome)).toEqual(['threw', 'returned']);
  });
});

describe('when moves overlap', () => {
  it("the end of the first does not open the second one's fence", async () => {
    const { world, state, move, laneUrl } = await setStage();
    await move(['Added'], 'b');
    await world.advance(2000);
    await world.send('Add', 'k', { n: 1, ms: 15_000 });
    await world.untilCall({ operation: 'receive', target: laneUrl('a') });
    await move(['Add'], 'b');
    await world.publish('Added', 'k', { n: 2 });
    await world.until(() => state());
    await world.send('Add', 'k', { n: 3 });
    await world.untilIdle();
    expect(state()).toEqual([2, 1, 3]);
  });

  it.each(['lives', 'dies'])(
    'keys that are put back to wait keep their generation alive, if their node %s',
    async (fate) => {
      const { world, state, parked, move, startNode } = await setStage();
      // More than a node keeps in hand.
      const keys = Array.from({ length: 1050 }, (_, index) => `k${index}`);
      const sendAll = (n) =>
        world.withClient((client) => Promise.all(keys.map((key) => client.send('Add', key, { n }))));
      await world.ask({ kind: 'pause', endpoint: 'a' });
      await sendAll(1);
      await move(['Add'], 'b');
      await sendAll(2);
      await world.untilCall({ operation: 'setVisibility', where: ({ input }) => input[0].seconds === 20 });
      await move(['Add'], 'a');
      await world.ask({ kind: 'resume', endpoint: 'a' });
      if (fate === 'dies') {
        world.ownerOf('b', 'k').crash();
        await startNode('b');
      }
      await world.untilIdle();
      expect(parked()).toEqual([]);
      expect(new Set(keys.map((key) => String(state(key))))).toEqual(new Set(['1,2']));
    },
  );
});

describe('when keys that wait on a fence are delivered again', () => {
  it('the copies leave their node room to receive the markers', async () => {
    const { world, state, laneUrl } = await setStage({ nodes: ['a'], node: { prefetch: 2 } });
    const keys = movingKeys(5);
    await world.deploy(withLanes(2));
    await world.until(() => world.inspect.table.generations.length === 2);
    const refusals = [
      world.intercept({ operation: 'receive', target: laneUrl('a') }, { fails: 'refused' }),
      world.intercept({ operation: 'setVisibility' }, { fails: 'refused' }),
    ];
    await world.advance(2000);
    await world.withClient((client) => Promise.all(keys.map((key) => client.send('Add', key, { n: 1 }))));
    await world.until(
      () =>
        world
          .queue(laneUrl('a', 1))
          .peek()
          .filter((one) => one.receiveCount > 1).length === 5,
    );
    for (const end of refusals) end();
    await world.untilIdle();
    expect(keys.map(state)).toEqual(keys.map(() => [1]));
  });
});

describe('when a write of the table lands after its timeout, and the leader has changed its mind', () => {
  it('the lanes that it took from a node are worked again', async () => {
    const { world } = await setStage({ nodes: ['a', 'a'] });
    const silent = world.ownerOf('a', 'k');
    const table = { operation: 'put', target: 'table' } as const;
    const late = jest.fn(() => true);
    world.intercept({ ...table, where: late }, { fails: 'late', delayMs: 3000 }, 1);
    silent.partition('SNS');
    await world.until(() => late.mock.calls.length > 0);
    silent.reconnect();
    await world.untilCall(table);
    await world.advance(5000);
    expect(await world.request('Add', 'k', { n: 1 })).toMatchObject({ status: 'handled' });
  });
});

describe('when a command that always times out stalls each node in turn, and so loses its lane', () => {
  it.each([4500, 5250])('is parked, if it takes %i ms', async (ms) => {
    const node = { concurrency: 1, handlerTimeoutMs: 1500, retry: { attempts: 5, backoffMs: 20 } };
    const { world, parked } = await setStage({ nodes: ['a', 'a'], node });
    await world.send('Add', 'k', { n: 1, ms });
    await world.untilIdle();
    expect(parked()).toEqual([['a', 1, 'failed']]);
  });
});

describe('when the write of a parked record is slow', () => {
  it('holds the key although the node has listed the held keys meanwhile', async () => {
    const { world, broken, parked, move } = await setStage();
    const parking = world.hold({ operation: 'put', target: 'parked' });
    broken.add(1);
    await world.send('Add', 'k', { n: 1 });
    await world.until(() => parking.calls.length > 0);
    await move(['Other'], 'a');
    await world.advance(1000);
    parking.release();
    await world.untilIdle();
    await world.send('Add', 'k', { n: 2 });
    await world.untilIdle();
    expect(parked()).toEqual([
      ['a', 1, 'failed'],
      ['a', 2, 'waiting'],
    ]);
  });

  it('clears a record that comes back after it has run, with no operator', async () => {
    const { world, broken, state, parked } = await setStage();
    broken.add(1);
    await world.send('Add', 'k', { n: 1 }, { id: 'bad' });
    await world.untilIdle();
    world.intercept({ operation: 'put', target: 'parked' }, { fails: 'late', delayMs: 5000 }, 1);
    await world.send('Add', 'k', { n: 2 });
    await world.untilIdle();
    await world.run(discard(world.ports, ACTOR, { id: 'bad' }));
    await world.until(() => parked().length === 0);
    await world.until(() => parked().length === 1);
    await world.until(() => parked().length === 0);
    expect(state()).toEqual([2]);
  });
});

it('a node that finishes a call without its lease keeps the generation of its other messages alive', async () => {
  const { world, state, parked, move, startNode } = await setStage();
  const node = world.ownerOf('a', 'k');
  await world.withClient((client) =>
    Promise.all([{ n: 1, ms: 12_000 }, { n: 2 }].map((body) => client.send('Add', 'k', body))),
  );
  await world.until(() => world.calls.length > 0);
  for (const service of ['DynamoDB', 'SNS'] as const) world.intercept({ process: node, service }, { fails: 'refused' });
  await startNode('a');
  await move(['Add'], 'b');
  await world.send('Add', 'k', { n: 3 });
  await world.untilIdle();
  expect([state(), parked()]).toEqual([[1, 2, 3], []]);
});

describe('a command that has been discarded', () => {
  const DISCARDED = { discarded: 1, mayHaveApplied: 0, tooLate: 0 };

  it('does not run when its node has died before deleting its lane message', async () => {
    const { world, broken, state, parked, startNode } = await setStage();
    const node = world.ownerOf('a', 'k');
    broken.add(1);
    await world.send('Add', 'k', { n: 1 });
    await world.untilCall({ operation: 'put', target: 'parked' });
    node.crash();
    expect(await world.run(discard(world.ports, ACTOR, { key: 'k' }))).toEqual(DISCARDED);
    broken.clear();
    await startNode('a');
    await world.send('Add', 'k', { n: 2 });
    await world.untilIdle();
    expect([state(), parked()]).toEqual([[2], []]);
  });

  it.each(['node', 'endpoint'])('does not run when a router sends it again, to another %s', async (other) => {
    const { world, broken, state, parked, startNode, move } = await setStage();
    const entry = world.deployment.entryQueueUrl;
    const leader = world.leader();
    world.hold({ process: leader, operation: 'delete', target: entry });
    broken.add(1);
    await world.send('Add', 'k', { n: 1 });
    await world.until(() => parked().length > 0);
    expect(await world.run(discard(world.ports, ACTOR, { key: 'k' }))).toEqual(DISCARDED);
    broken.clear();
    const endRefusal = world.intercept({ operation: 'receive', target: entry }, { fails: 'refused' });
    leader.crash();
    await world.send('Add', 'k', { n: 2 });
    await world.ownerOf('a', 'k').stop();
    await startNode('a');
    if (other === 'endpoint') await move(['Add'], 'b');
    await world.advance(30_000);
    endRefusal();
    await world.untilIdle();
    expect([state(), parked()]).toEqual([[2], []]);
  });

  it('does not run when the write that parked it lands again, and everything is retried', async () => {
    const { world, broken, state, parked, retryAll } = await setStage();
    world.intercept({ operation: 'put', target: 'parked' }, { fails: 'late', delayMs: 10_000 }, 1);
    broken.add(1);
    await world.send('Add', 'k', { n: 1 });
    await world.untilIdle();
    expect(await world.run(discard(world.ports, ACTOR, { key: 'k' }))).toEqual(DISCARDED);
    await world.until(() => parked().length > 0);
    await retryAll();
    await world.send('Add', 'k', { n: 2 });
    await world.untilIdle();
    expect([state(), parked()]).toEqual([[2], []]);
  });
});

describe('a chain that stands still behind no failure', () => {
  it('gets a wake again once the rules have changed, since the last may have found its endpoint gone', async () => {
    const { world } = await setStage({});
    const { ports, deployment } = world;
    const message = { id: 'm', type: 'Add', key: 'k', raw: '{}', sentAt: 0, sequence: '1' };
    const at = { group: 'k', chain: 'a', source: deployment.entryId, generation: 1, message };
    await world.run(saveParked(ports, waitingRecord(ports, at)));
    const { table } = world.inspect;
    for (const router of world.routers) router.crash();

    const wakesAfterSweep = async (rulesVersion) => {
      await world.run(sweepPage(ports, { ...table, rulesVersion }));
      return world.queue(deployment.entryQueueUrl).depth;
    };
    expect(await wakesAfterSweep(table.rulesVersion)).toBe(1);
    expect(await wakesAfterSweep(table.rulesVersion)).toBe(1);
    expect(await wakesAfterSweep(table.rulesVersion + 1)).toBe(2);
  });
});
