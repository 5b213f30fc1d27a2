import { createHash } from 'node:crypto';
import { readStatus } from '../../lib/admin/status';
import { statusLines } from '../../lib/cli/commands/status';
import { mostNodes } from '../../lib/cluster/node-limit';
import { requireTable, tableReadUnits } from '../../lib/routing/table-store';
import { decisions, PLAIN, range } from '../stories/kit';
import { defaultWorld, every, MINUTE_MS, warnings } from './kit';
import { crowdedWorld, failoverMs } from './many-nodes';

const DEAF = 'could not hear heartbeats, so the leader declares no node dead';

// `npm run bench -- nodes` runs the same with 200 and 500 nodes.
describe('with 50 nodes, 60 ms calls and one message for each receive', () => {
  it('failover takes under 7 s, also just after a change of leader, and no live node is taken for dead', async () => {
    const world = await crowdedWorld(50, { latencyMs: 60, weather: { singleMessage: 1 } });
    expect(await failoverMs(world)).toBeLessThan(7000);
    await world.leader().stop();
    expect(await failoverMs(world)).toBeLessThan(7000);

    expect(decisions(world, 'node-dead')).toHaveLength(2);
    expect(warnings(world)).toEqual([]);
  });
});

describe("an idle context's inboxes", () => {
  it('take no more than 2.4 receives a second', async () => {
    const world = await defaultWorld([PLAIN, PLAIN]);
    world.meter.reset();
    await world.advance(2 * MINUTE_MS);
    expect(world.meter.total({ target: /inbox/, operation: 'receive' }).requests / 120).toBeLessThan(2.4);
  });
});

describe('a leader that can declare no node dead', () => {
  async function reportingWorld() {
    const world = await defaultWorld([], { routers: 0 });
    const reports = [];
    world.startRouter(1, { onReport: (report) => reports.push(report) });
    await world.startNode({ endpoint: 'a', ...PLAIN });
    await world.untilPlaced();
    const status = async () =>
      statusLines({ ...(await world.run(readStatus(world.ports))), context: '', region: '' }, 200).join('\n');
    const deafSeconds = () => reports.reduce((sum, { deafMs }) => sum + deafMs / 1000, 0);
    return { world, status, deafSeconds };
  }
  const causeOf = (world) => world.logs.find(({ message }) => message === DEAF).fields.error;

  it('because SNS is down says so in the log, in status and in its reports, until it hears again', async () => {
    const { world, status, deafSeconds } = await reportingWorld();
    const recover = world.outage('SNS');
    await world.advance(MINUTE_MS);
    expect(causeOf(world)).toMatch(/own heartbeats do not all come back/);
    expect(await status()).toMatch(/cannot hear heartbeats/);
    expect(await status()).not.toMatch(/behind/);

    recover();
    await world.advance(MINUTE_MS);
    expect(await status()).not.toMatch(/cannot hear/);
    expect(deafSeconds()).toBeGreaterThan(50);
    expect(deafSeconds()).toBeLessThan(62);
  });

  it('because its inbox is behind says how far', async () => {
    const { world, status, deafSeconds } = await reportingWorld();
    world.weather.singleMessage = 1;
    world.intercept({ operation: 'receive', target: world.deployment.inboxUrls[0] }, { delayMs: 2000 });
    const flood = range(10).map(() => ({ body: '{"v":1,"kind":"request"}' }));
    const stop = every(world, 200, () => world.queue(world.deployment.inboxUrls[0]).send(flood));
    await world.advance(MINUTE_MS);
    stop();

    expect(world.logs.findLast(({ message }) => message === DEAF).fields.error).toMatch(/inbox is \d+ s behind/);
    expect(await status()).toMatch(/cannot hear heartbeats.*\n.*inbox is \d+ s behind/);
    expect(deafSeconds()).toBeGreaterThan(20);
  });

  it('for one lost heartbeat says nothing', async () => {
    const { world, deafSeconds } = await reportingWorld();
    await world.advance(5000);
    world.intercept({ process: world.leader(), operation: 'publish' }, { fails: 'refused' }, 1);
    await world.advance(MINUTE_MS);

    expect(warnings(world)).not.toContain(DEAF);
    expect(deafSeconds()).toBe(0);
  });
});

describe('the limit on nodes', () => {
  it.each([
    [2, 500],
    [3, 450],
    [5, 270],
    [10, 135],
  ])('with a table of %i read units is %i', (units, most) => expect(mostNodes(units)).toBe(most));

  /** A context whose table is so large that it allows only a few nodes. */
  async function smallContext() {
    const unlike = (n) => createHash('sha512').update(String(n)).digest('base64url').replace(/[-_]/g, '');
    const routes = [...range(1500).map((n) => ({ type: `T${unlike(n)}`, to: 'a' })), { type: '*', to: 'a' }];
    const world = await defaultWorld([], { config: { routes, routers: 1 } });
    return { world, most: mostNodes(tableReadUnits((await world.run(requireTable(world.ports))).value)) };
  }

  it('is passed by nodes that start together, which then read less often and are not throttled', async () => {
    const { world, most } = await smallContext();
    const names = range(Math.round(most * 1.5)).map((n) => `n${n}`);
    await world.run(Promise.all(names.map((name) => world.launchNode({ endpoint: 'a', name, ...PLAIN }))));
    await world.advance(10_000);
    world.meter.reset();
    await world.advance(10_000);

    expect(await failoverMs(world)).toBeLessThan(7000);
    expect(world.meter.total().throttled).toBe(0);
  });

  it('keeps out one node too many, but not one that replaces another, until a node has left', async () => {
    const { world, most } = await smallContext();
    const start = (name) => world.startNode({ endpoint: 'a', name, ...PLAIN });
    await world.run(
      Promise.all(range(most - 1).map((n) => world.launchNode({ endpoint: 'a', name: `n${n}`, ...PLAIN }))),
    );
    await world.advance(4000);
    const last = await start('last');
    await world.advance(1500);

    await expect(start('extra')).rejects.toThrow(`faults can have ${most} nodes, and has that many; run fewer`);
    await last.stop();
    await world.advance(1500);
    await start('extra');
    await world.advance(1500);
    await expect(start('another')).rejects.toThrow('has that many');
    await expect(start(world.ownerOf('a', 'k').name)).resolves.toMatchObject({ alive: true });
  });
});
