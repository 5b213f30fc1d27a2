import { discard } from '../admin/discard';
import { listFailures, selectRejections, type Failure, type Selection } from '../admin/failures';
import { retry, type RetrySummary } from '../admin/retry';
import { listTimers, type Timer, type TimerSelection } from '../admin/timers';
import { openClient, type Client, type ResultOptions } from '../client/client';
import { checkOptionNames } from '../config/options';
import { suggest } from '../config/suggest';
import { settingsOf } from '../node/options';
import type { DiscardSummary } from '../parking/discard';
import { throwCause } from '../platform/attempt-error';
import type { Messages, Unchecked } from '../protocol/declarations';
import { toExactJson } from '../protocol/exact-json';
import { own } from '../protocol/json';
import type { Rejection } from '../protocol/results';
import { DAY_MS } from '../protocol/timing';
import { isExpired } from '../state/expiry';
import { repositoryFor } from '../state/repository';
import { contextSettingsOf, timeOf, type TestContextOptions } from './context-options';
import { MemoryContext, type LogLine } from './memory-context';
import { matching, type MessageFilter, type SeenMessage } from './seen-messages';

/** `send` and `publish` only queue. `request` and `query` also run the context, until the answer comes or the timeout has passed. */
export interface TestContext<M extends Messages = Messages> extends Pick<
  Client<M>,
  'send' | 'publish' | 'request' | 'query' | 'result'
> {
  /** Runs all that is queued until it is handled or parked. Time passes only for retries. An outage is not waited for. */
  settle(): Promise<void>;
  /** Lets this much virtual time pass, and runs all that is queued or falls due, each at its time. */
  advance(ms: number): Promise<void>;
  advanceTo(time: number | Date): Promise<void>;
  /** The virtual time, in milliseconds since 1970. */
  now(): number;
  /** A key's state as it is stored, also in a store of your own. */
  state<State = Unchecked>(aggregate: string, key: string): Promise<State | undefined>;
  /** Stores state. With an older `version`, the next command migrates it. */
  setState(aggregate: string, key: string, state: unknown, options?: { readonly version?: number }): Promise<void>;
  /** The named timers and delayed commands that have yet to fire, the earliest first. */
  timers(selection?: TimerSelection): Promise<Timer[]>;
  /** The parked messages. */
  failures(selection?: Selection): Promise<Failure[]>;
  /** The commands that handlers have refused. */
  rejections(selection?: Selection): Promise<Rejection[]>;
  /** As `laneway retry` does, and then it settles. */
  retry(selection?: Selection): Promise<RetrySummary>;
  /** As `laneway discard` does, and then it settles. */
  discard(selection?: Selection): Promise<DiscardSummary>;
  /** The events so far, oldest first. */
  published(filter?: MessageFilter): SeenMessage[];
  /** The commands so far, oldest first: the test's own, and those of handlers and timers. */
  sent(filter?: MessageFilter): SeenMessage[];
  /** What has reached an endpoint that is external, or has no node in this test, as an external queue gets it. */
  delivered(endpoint: string, filter?: MessageFilter): SeenMessage[];
  /** What the nodes and the router have logged. */
  readonly logs: readonly LogLine[];
}

const SELECTION = ['id', 'key', 'type', 'endpoint', 'error', 'status', 'parkedUntil'];
const TIMER_SELECTION = ['key', 'name', 'type', 'id'];
const OPERATOR = { who: 'a test' };
const LONGEST_SETTLE_MS = DAY_MS;

/** Runs a whole context in this process, on virtual time and with no AWS. It holds no handle, so it needs no closing. */
export async function testContext<M extends Messages = Messages>(
  options: TestContextOptions<M>,
): Promise<TestContext<M>> {
  const { config, nodes, messages, startAt, onTimeChange } = contextSettingsOf(options);
  const context = new MemoryContext(config, startAt, onTimeChange);
  await context.start(nodes);
  const { ports, time } = context;
  const client = await openClient(context.clientPorts, messages);

  async function settle(): Promise<void> {
    await time.run(LONGEST_SETTLE_MS, () => context.isSettled);
    if (!context.isSettled)
      throw new Error('commands are still being retried after a day; give them fewer attempts, or use advance(ms)');
  }

  async function advance(ms: number): Promise<void> {
    if (!(Number.isFinite(ms) && ms >= 0))
      throw new RangeError(`cannot advance by ${String(ms)}; give a number of milliseconds, from 0`);
    await time.run(Math.ceil(ms));
  }

  async function operate<T>(work: Promise<T>): Promise<T> {
    const summary = await context.runUntil(work);
    await settle();
    return summary;
  }

  function aggregateNamed(name: string) {
    const settings = nodes.map(settingsOf);
    const { aggregate, stateVersion } = settings.find(({ aggregateName }) => aggregateName === name) ?? {};
    if (aggregate && stateVersion) return { repository: repositoryFor(ports, aggregate), stateVersion };
    const names = settings.flatMap(({ aggregateName }) => aggregateName ?? []);
    throw new Error(`no node has an aggregate named "${name}"; ${suggest(name, names)}`);
  }

  return {
    send: client.send,
    publish: client.publish,
    request: (type, key, ...rest) => context.runUntil(client.request(type, key, ...rest)),
    query: (type, key, ...rest) => context.runUntil(client.query(type, key, ...rest)),
    result: (key: string, id: string, given?: ResultOptions) => context.runUntil(client.result(key, id, given)),
    settle,
    advance,
    async advanceTo(to) {
      const ms = timeOf('the time', to) - time.now;
      if (ms < 0)
        throw new RangeError(
          `that time has passed, since it is ${new Date(time.now).toISOString()}; set startAt to begin earlier`,
        );
      await advance(ms);
    },
    now: () => time.now,
    async state(aggregate, key) {
      const { state, book } = await aggregateNamed(aggregate).repository.load(key).catch(throwCause);
      return state === undefined || isExpired(book, time.now) ? undefined : JSON.parse(state);
    },
    async setState(aggregate, key, state, given) {
      checkOptionNames('setState', given, ['version']);
      const { repository, stateVersion } = aggregateNamed(aggregate);
      if (repository.isUserCode) throw new Error(`"${aggregate}" is in a store of your own; put the state there`);
      const base = await repository.load(key);
      const book = { ...base.book, stateVersion: given?.version ?? stateVersion, expiresAt: undefined };
      await repository.save(key, base, { state: toExactJson(state, 'the state'), book, executed: [] });
      await context.dropCaches();
    },
    timers: async (selection) => all(listTimers(ports, checked('timers', selection, TIMER_SELECTION))),
    failures: async (selection) => all(listFailures(ports, checked('failures', selection))),
    rejections: async (selection) => all(selectRejections(ports, checked('rejections', selection))),
    retry: async (selection) => operate(retry(ports, OPERATOR, checked('retry', selection))),
    discard: async (selection) => operate(discard(ports, OPERATOR, checked('discard', selection))),
    published: (filter) => matching(context.events, filter),
    sent: (filter) => matching(context.commands, filter),
    delivered(endpoint, filter) {
      if (own(config.endpoints, endpoint)?.external) return matching(context.deliveredTo(endpoint), filter);
      const external = Object.keys(config.endpoints).filter((name) => config.endpoints[name]?.external);
      throw new Error(
        `"${endpoint}" is neither an external endpoint nor one without a node; ${suggest(endpoint, external)}`,
      );
    },
    logs: context.logs,
  };
}

/** A misspelt field would select everything. */
function checked<T extends object>(call: string, selection: T | undefined, fields = SELECTION): Partial<T> {
  checkOptionNames(call, selection, fields);
  return selection ?? {};
}

async function all<T>(items: AsyncIterable<T>): Promise<T[]> {
  const collected: T[] = [];
  for await (const item of items) collected.push(item);
  return collected;
}
