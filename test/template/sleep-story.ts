// A stack with the defaults falls asleep, wakes and scales. Its schedules fire only when a step says so, so whatever
// wakes has been woken by a call.
import { createClient } from 'laneway/client';
import { startNode } from 'laneway/node';
import { openActivityFeed } from '../../lib/admin/activity';
import { ask } from '../../lib/admin/ask';
import { explainKey } from '../../lib/admin/explain';
import { pinKey } from '../../lib/admin/placement';
import { readStatus } from '../../lib/admin/status';
import { statusLines } from '../../lib/cli/commands/status';
import { connect } from '../../lib/platform/aws/connect';
import { readStates } from '../../lib/state/store';
import { Account } from './account';
import { missingMetrics } from './audit';
import { DeployedStack } from './stack';

const ACTOR = { who: 'the story' };
const quiet = { info() {}, warn() {} };

export class SleepStory {
  account: Account;
  private stack: DeployedStack;
  private client;
  private reader;
  private operator;
  private container;

  /** By what each shows. They run in this order. */
  readonly steps = {
    'deploys in an account that is too small to reserve concurrency, and shows heartbeats': async (assembly) => {
      this.account = Object.assign(await Account.open(), { concurrency: 10, ticks: false });
      this.stack = new DeployedStack(this.account, 'Test');
      await this.stack.deploy(assembly);
      this.client = await createClient(this.stack.as('Send'));
      [this.reader, this.operator] = ['Read', 'Operate'].map((role) => connect(this.stack.as(role), quiet));
      expect(this.router.reserved).toBeUndefined();
      expect(this.stack.function('StoryHook').lines).toContainEqual(
        expect.objectContaining({ level: 'WARN', message: expect.stringMatching(/could not reserve/) }),
      );
      await this.untilAsleep();
      expect(this.router.lines.filter((line) => line.endpoint === 'main' && line.Heartbeats > 0)).not.toEqual([]);
    },

    'says that it sleeps, in one metric and to commands that wake nothing': async () => {
      const feed = await openActivityFeed(this.reader, {});
      const status = await readStatus(this.reader);
      expect(status).toMatchObject({
        ...{ mode: 'asleep', waking: false, leader: null, nodes: [] },
        endpoints: [
          { name: 'main', state: 'asleep', unownedLanes: 0 },
          { name: 'spare', state: 'awake', nodes: 0 },
        ],
      });
      const text = statusLines({ ...status, context: 'Sleeper', region: 'here' }, 100).join('\n');
      expect(text).toMatch(/Routers: asleep[^]*Mode: asleep[^]*main .* asleep/);
      expect(text).not.toMatch(/NONE LEADS|unowned|No node is alive/);
      expect((await explainKey(this.reader, 'any')).endpoints.main).toMatchObject({ node: null, asleep: true });
      await this.account.eventually(async () => expect(await feed.poll()).toEqual({ status: 'asleep' }));
      expect(this.running).toEqual([]);
      expect(await this.metricsOfATick()).toEqual({ LiveRouters: 0 });
    },

    'wakes for a command, and adds a node when one cannot keep up': async () => {
      const options = { timeoutMs: 60_000 };
      expect(await this.client.request('Add', 'first', { n: 1 }, options)).toMatchObject({ status: 'handled' });
      const sent = new Map(Array.from({ length: 24 }, (_, index) => [`busy-${index}`, []]));
      let isScaled = false;
      const scaled = this.account.eventually(async () => {
        const { nodes } = await readStatus(this.reader);
        expect(nodes.map(({ name, lanes }) => `${name} ${lanes.length}`)).toEqual(['main-1 1', 'main-2 1']);
      });
      // Slow handlers fill the node's slots, which costs the test no CPU.
      const loads = [...sent].map(async ([key, numbers]) => {
        while (!isScaled) {
          const n = numbers.push(numbers.length + 1);
          await this.client.request('Fragile', key, { n, worksAt: 'main', slowMs: 200 }, options);
        }
      });
      await Promise.all([...loads, scaled.finally(() => (isScaled = true))]);
      expect(this.router.lines).toContainEqual(
        expect.objectContaining({ what: 'main runs 2 Lambda nodes', why: expect.stringMatching(/% busy/) }),
      );
      for (const [key, numbers] of sent)
        expect((await readStates(this.reader, key)).get('journal')).toBe(JSON.stringify(numbers));
    },

    'goes on reporting what is parked or has no node while it sleeps': async () => {
      await this.client.send('Unknown', 'lost', {});
      await this.client.send('Roam', 'waiting', { n: 1 });
      await this.account.eventually(async () => expect((await readStatus(this.reader)).parked.count).toBe(1));
      await this.untilAsleep();
      expect(await this.metricsOfATick()).toEqual({
        ...{ LiveRouters: 0, Parked: 1 },
        ...{ 'Unattended spare': 1, 'Backlog spare': 1, 'NeededNodes spare': 1 },
      });
      expect(missingMetrics(this.stack).filter((name) => / (Asleep .*main|Backlog .*spare)$/.test(name))).toEqual([]);
    },

    'wakes for a node that starts in a container': async () => {
      const handled = [];
      const handlers = { Roam: ({ key }) => void handled.push(key) };
      this.container = await startNode({ ...this.stack.as('spare'), endpoint: 'spare', handlers, log: quiet });
      await this.account.eventually(() => expect(handled).toEqual(['waiting']));
      await this.container.stop();
    },

    "wakes for an operator's request, and switches on a mapping that it finds off": async () => {
      await this.untilAsleep();
      const pinned = await pinKey(this.operator, ACTOR, { endpoint: 'main', key: 'first', node: 'main-2' });
      expect(pinned.liveNodes).toContain('main-2');
      expect(await ask(this.operator, ACTOR, { kind: 'unpin', key: 'first' })).toHaveProperty('generation');

      await this.untilAsleep();
      const mapping = this.account.mappings.get(
        this.stack.find('AWS::Lambda::EventSourceMapping', 'StoryForwarder').made.EventSourceMappingArn,
      );
      mapping.enabled = false;
      void this.account.tick();
      await this.account.eventually(() => expect(mapping.enabled).toBe(true));
    },

    'is destroyed, and no function has failed or been denied': async () => {
      await this.stack.destroy();
      expect([...this.account.functions.values()].flatMap((fn) => fn.errors)).toEqual([]);
      expect(this.account.iam.denied).toEqual([]);
    },
  };

  async close() {
    await Promise.all([this.client?.close(), this.container?.stop()]);
    for (const connection of [this.reader, this.operator]) connection?.close();
    await this.account?.close();
  }

  private get router() {
    return this.stack.function('StoryRouter');
  }

  private get running() {
    return [...this.account.functions.values()].flatMap((fn) => [...fn.running].map(({ event }) => event.name));
  }

  private untilAsleep() {
    return this.account.eventually(async () => {
      expect(this.running).toEqual([]);
      expect(await readStatus(this.reader)).toMatchObject({ mode: 'asleep', waking: false, entryBacklog: 0 });
    });
  }

  private async metricsOfATick() {
    const { lines } = this.router;
    const before = lines.length;
    await this.account.tick();
    await this.account.eventually(() => expect(lines.slice(before).at(-1)).toMatchObject({ state: 'asleep' }));
    const emitted = lines.slice(before).filter((line) => line._aws);
    return Object.fromEntries(
      emitted.flatMap((line) =>
        line._aws.CloudWatchMetrics[0].Metrics.map(({ Name }) => [`${Name} ${line.endpoint ?? ''}`.trim(), line[Name]]),
      ),
    );
  }
}
