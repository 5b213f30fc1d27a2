import type { Answer, QueryAnswer } from '../client/answers';
import type { DiscardSummary } from '../parking/discard';
import { readRedirects } from '../parking/redirect-store';
import type { Ports } from '../platform/ports';
import type { ScanOptions } from '../platform/store/scan';
import type { Actor } from '../protocol/audit';
import type { Redirect } from '../protocol/parked';
import type { MoveRequest } from '../protocol/requests';
import type { Rejection } from '../protocol/results';
import type { Pin, Spread } from '../protocol/routing-table';
import type { MovedEntry, StateEntry } from '../protocol/state-text';
import { listStates, listWithBookkeeping, type ListOptions } from '../state/listing';
import { openActivityFeed, viewRefresher, type ActivityFeed, type ActivityFilter } from './activity';
import { readAggregatesInUse } from './aggregates';
import { ask, type Granted } from './ask';
import { listAudit, pageAudit, readAuditEntry, type AuditEntry, type AuditLine } from './audit';
import { describeContext, type ContextInfo } from './context';
import { correctBody, type Corrected } from './correct';
import { discard, type DiscardOptions } from './discard';
import { eraseKeys, type EraseSummary } from './erase';
import { explainKey, type Explanation } from './explain';
import { pageFailures, pageWaiting, tallyFailures, type Tally, type TallyRequest } from './failure-pages';
import {
  countFailures,
  findFailure,
  groupFailures,
  listFailures,
  readFailureDetail,
  selectParked,
  selectRejections,
  type Failure,
  type FailureCount,
  type FailureDetail,
  type FailureGroup,
  type Selection,
} from './failures';
import { listHeldBack, type HeldBack, type HeldBackSelection } from './held-back';
import {
  planMove,
  readLeftovers,
  readMoveProgress,
  redirectLeftover,
  waitForMove,
  type MoveLeftover,
  type MovePlan,
  type MoveProgress,
} from './moves';
import { readOverview, readThroughput, type Overview, type Throughput } from './overview';
import { untilAborted, withPacedReads, type Page, type PageRequest } from './pages';
import { park, type ParkSelection, type ParkSummary } from './park';
import { pinKey, unpinKey, unspreadKeys, waitForDrain, type Pinned, type Unpinned, type Unspread } from './placement';
import { dropRedirect, listRedirects, putRedirect, type RedirectView } from './redirects';
import type { Outcome } from './refusals';
import { retry, type RetryOptions, type RetrySummary } from './retry';
import { readRoutes, type RoutesView } from './routes';
import {
  askQuery,
  loadRouteCheck,
  requestCommand,
  sendAll,
  sendCommand,
  type BulkResult,
  type NumberedCommand,
  type RawCommand,
  type RouteCheck,
} from './send';
import { readNapping } from './sleep';
import { getState, scanStates, setState, type StateChange, type StateView, type StateWritten } from './state';
import { importStates, type ImportOptions, type ImportSummary } from './state-import';
import { pageStates, type StateFilter, type StateLine } from './state-pages';
import { readStatus, type Status } from './status';
import { cancelTimers, listTimers, type CancelSummary, type Timer, type TimerSelection } from './timers';
import { traceMessage, type Trace, type TraceRequest } from './trace';

export type { Answer, QueryAnswer } from '../client/answers';
export type { DiscardSummary } from '../parking/discard';
export type { Actor } from '../protocol/audit';
export { isRefused } from '../protocol/refusal';
export type { MoveRequest } from '../protocol/requests';
export type { Rejection } from '../protocol/results';
export type { Activity, ActivityFeed, ActivityFilter, ActivityUpdate } from './activity';
export type { Granted } from './ask';
export type { AuditEntry, AuditLine } from './audit';
export type { ContextInfo } from './context';
export type { Explanation, KeyAtEndpoint } from './explain';
export type { Failure, FailureCount, FailureDetail, FailureGroup, Selection } from './failures';
export type { TalliedGroup, Tally } from './failure-pages';
export type { LaneStatus, LiveNode, Overview, Throughput } from './overview';
export type { Page } from './pages';
export type { StateLine } from './state-pages';
export type { Trace, TriedRoute } from './trace';
export type { HeldBack, HeldBackSelection } from './held-back';
export { needsRedirect, type MoveLeftover, type MovePlan, type MoveProgress } from './moves';
export type { ParkSelection, ParkSummary } from './park';
export type { Pinned, Unpinned, Unspread } from './placement';
export type { RedirectView } from './redirects';
export { wordRefusal, type Outcome, type Refusal } from './refusals';
export { bodyRevision } from './correct';
export type { RetryOptions, RetrySummary } from './retry';
export type { RoutesView } from './routes';
export type { BulkResult, NumberedCommand, RawCommand, RouteCheck, RouteProblem } from './send';
export type { EraseSummary } from './erase';
export type { StateChange, StateView, StateWritten } from './state';
export type { ImportOptions, ImportSummary } from './state-import';
export type { MovedEntry, StateEntry } from '../protocol/state-text';
export type { EndpointStatus, NodeStatus, RouterStatus, Status } from './status';
export type { CancelSummary, Timer, TimerSelection } from './timers';
export type { PendingDeploy } from './table';

/**
 * All that an operator can see and do, for any interface. Results, progress and refusals are data, which the interface
 * words. A method throws only for a fault, such as a failed call to AWS, or for a message that cannot be sent at all.
 * Each method that takes an `Actor` writes an audit record before it changes anything.
 */
export interface Admin {
  context(): Promise<ContextInfo>;
  status(): Promise<Status>;
  /** Counting a lane takes a request, so among many lanes a quick look counts only those that nobody works. */
  overview(isQuick?: boolean): Promise<Overview>;
  throughput(): Promise<Throughput>;
  routes(): Promise<RoutesView>;
  trace(message: TraceRequest): Promise<Trace>;
  /** With `mostCounted`, the counting of each chain's parked messages stops there, so that it takes a bounded time. */
  explain(key: string, mostCounted?: number): Promise<Explanation>;
  /** Newest first. */
  audit(): AsyncIterable<AuditEntry>;
  auditPage(search: string | undefined, request: PageRequest): Promise<Page<AuditLine>>;
  auditEntry(id: string): Promise<AuditEntry | undefined>;
  /** Heartbeats and the leader's decisions. */
  activity(filter: ActivityFilter): Promise<Outcome<ActivityFeed>>;
  /** Has the leader store its view every second for a while. Call it before each look of a live display. */
  keepViewFresh(): Promise<void>;

  routeCheck(): Promise<RouteCheck>;
  /** Resolves once SQS has the command. */
  send(command: RawCommand): Promise<{ id: string }>;
  /** Sends a command, and waits for its handler's result. */
  request(command: RawCommand, timeoutMs?: number): Promise<Answer>;
  /** Has the key's node run a query, and waits for its answer. */
  query(query: Pick<RawCommand, 'type' | 'key' | 'raw'>, timeoutMs?: number): Promise<QueryAnswer>;
  /** Sends any number of commands in bounded memory, with each key's in order. */
  sendAll(commands: AsyncIterable<NumberedCommand>, onProgress?: (sent: number) => void): Promise<BulkResult>;

  /** By name, the aggregates that nodes have, with the version of the state that they read where that is known. */
  aggregates(): Promise<ReadonlyMap<string, number | undefined>>;
  state(aggregate: string, key: string): Promise<StateView | undefined>;
  /** Every state of an aggregate, in no useful order and in bounded memory. It reads the whole table. */
  states(aggregate: string, options?: ListOptions): AsyncIterable<StateEntry>;
  /** The same with each key's ids and timers, for a move to another aggregate of this context. */
  statesWithBookkeeping(aggregate: string, options?: ListOptions): AsyncIterable<MovedEntry>;
  statePage(filter: StateFilter, request: PageRequest): Promise<Page<StateLine>>;
  setState(actor: Actor, aggregate: string, change: StateChange): Promise<Outcome<StateWritten>>;
  importStates(
    actor: Actor,
    aggregate: string,
    entries: AsyncIterable<MovedEntry>,
    options?: ImportOptions,
  ): Promise<ImportSummary>;
  /** Erases all that is stored of these keys. It reads the whole table. */
  erase(actor: Actor, keys: readonly string[], options?: ScanOptions): Promise<EraseSummary>;

  /** Named timers and delayed commands that have yet to fire, the earliest first. */
  timers(selection: TimerSelection): AsyncIterable<Timer>;
  /** An empty selection cancels them all. */
  cancelTimers(actor: Actor, selection: TimerSelection, onProgress?: (count: number) => void): Promise<CancelSummary>;

  failures(selection: Selection): AsyncIterable<Failure>;
  failurePage(selection: Selection, request: PageRequest): Promise<Page<Failure>>;
  /** What waits behind the parked message with this id. */
  waitingPage(id: string, request: PageRequest): Promise<Page<Failure>>;
  /** Counts by error, a step at a time. */
  tally(selection: Selection, request: TallyRequest): Promise<Tally>;
  /** Refused unless exactly one parked message is selected. */
  failure(selection: Selection): Promise<Outcome<Failure>>;
  /** As `failure`, with the body and the attempts. */
  failureDetail(selection: Selection): Promise<Outcome<FailureDetail>>;
  failureGroups(selection: Selection): Promise<FailureGroup[]>;
  countFailures(selection: Selection): Promise<FailureCount>;
  rejections(selection: Selection): AsyncIterable<Rejection>;
  /** Keys that wait, and are not parked. */
  heldBack(selection: HeldBackSelection): Promise<HeldBack[]>;
  /** The endpoints that sleep through an outage, whose keys `heldBack` cannot list. */
  napping(endpoint?: string): Promise<string[]>;
  /** Parks the commands that are backing off or held back in an outage. An empty selection parks them all. */
  park(actor: Actor, selection: ParkSelection): Promise<Outcome<ParkSummary>>;
  /** With `ifRevision`, it is refused unless that is the `bodyRevision` of the body that is stored. */
  correctBody(actor: Actor, selection: Selection, raw: string, ifRevision?: string): Promise<Outcome<Corrected>>;
  retry(actor: Actor, selection: Selection, options?: RetryOptions): Promise<RetrySummary>;
  discard(actor: Actor, selection: Selection, options?: DiscardOptions): Promise<DiscardSummary>;
  /** It reads every parked message, to count those of each redirect. */
  redirects(signal?: AbortSignal): Promise<RedirectView[]>;
  uncountedRedirects(): Promise<readonly Redirect[]>;
  addRedirect(actor: Actor, redirect: Redirect): Promise<Outcome<readonly Redirect[]>>;
  removeRedirect(actor: Actor, from: string, type?: string): Promise<Outcome<readonly Redirect[]>>;

  /** The first step of a move. `checkNodes` makes it a dry run, which also refuses whatever the leader would. */
  planMove(request: MoveRequest, options: { readonly checkNodes: boolean }): Promise<Outcome<MovePlan>>;
  /** Resolves once new messages go to the destination. */
  move(actor: Actor, request: MoveRequest): Promise<Outcome<Granted>>;
  /** Takes the generation that `move` gave. Undefined once the sources have drained. */
  moveProgress(generation: number): Promise<MoveProgress | undefined>;
  /** Resolves once the sources have drained. */
  waitForMove(generation: number, onProgress: (progress: MoveProgress) => void): Promise<void>;
  /** The failures that are still parked at a move's sources. */
  moveLeftovers(plan: MovePlan, signal?: AbortSignal): Promise<MoveLeftover[]>;
  redirectLeftover(actor: Actor, leftover: MoveLeftover): Promise<Outcome<MoveLeftover>>;

  pin(actor: Actor, pin: Pin): Promise<Outcome<Pinned>>;
  /** Without an endpoint, in every endpoint. */
  unpin(actor: Actor, key: string, endpoint?: string): Promise<Outcome<Unpinned>>;
  spread(actor: Actor, spread: Spread): Promise<Outcome<Granted>>;
  unspread(actor: Actor, spread: Spread): Promise<Outcome<Unspread>>;
  drain(actor: Actor, node: string): Promise<Outcome<Granted>>;
  /** Resolves once the node owns no lane. */
  waitForDrain(node: string, onProgress: (lanesLeft: number) => void): Promise<void>;
  undrain(actor: Actor, node: string): Promise<Outcome<Granted>>;
  pause(actor: Actor, endpoint: string): Promise<Outcome<Granted>>;
  resume(actor: Actor, endpoint: string): Promise<Outcome<Granted>>;
}

export function openAdmin(ports: Ports): Admin {
  const paced = withPacedReads(ports);
  return {
    context: () => describeContext(ports),
    status: () => readStatus(ports),
    routes: () => readRoutes(ports),
    overview: (isQuick) => readOverview(ports, isQuick),
    throughput: () => readThroughput(ports),
    trace: (message) => traceMessage(ports, message),
    explain: (key, mostCounted) => explainKey(ports, key, mostCounted),
    audit: () => listAudit(ports),
    auditPage: (search, request) => pageAudit(paced, search, request),
    auditEntry: (id) => readAuditEntry(ports, id),
    activity: (filter) => openActivityFeed(ports, filter),
    keepViewFresh: viewRefresher(ports),

    routeCheck: () => loadRouteCheck(ports),
    send: (command) => sendCommand(ports, command),
    request: (command, timeoutMs) => requestCommand(ports, command, timeoutMs),
    query: (query, timeoutMs) => askQuery(ports, query, timeoutMs),
    sendAll: (commands, onProgress) => sendAll(ports, commands, onProgress),

    aggregates: () => readAggregatesInUse(ports),
    state: (aggregate, key) => getState(ports, aggregate, key),
    states: (aggregate, options) => scanStates(ports, (bulk) => listStates(bulk, aggregate, options)),
    statesWithBookkeeping: (aggregate, options) =>
      scanStates(ports, (bulk) => listWithBookkeeping(bulk, aggregate, options)),
    statePage: (filter, request) => pageStates(paced, filter, request),
    setState: (actor, aggregate, change) => setState(ports, actor, aggregate, change),
    importStates: (actor, aggregate, entries, options) => importStates(ports, actor, aggregate, entries, options),
    erase: (actor, keys, options) => eraseKeys(ports, actor, keys, options),

    timers: (selection) => listTimers(ports, selection),
    cancelTimers: (actor, selection, onProgress) => cancelTimers(ports, actor, selection, onProgress),

    failures: (selection) => listFailures(ports, selection),
    failurePage: (selection, request) => pageFailures(paced, selection, request),
    waitingPage: (id, request) => pageWaiting(ports, id, request),
    tally: (selection, request) => tallyFailures(paced, selection, request),
    failure: (selection) => findFailure(ports, selection),
    failureDetail: (selection) => readFailureDetail(ports, selection),
    failureGroups: (selection) => groupFailures(selectParked(ports, selection)),
    countFailures: (selection) => countFailures(ports, selection),
    rejections: (selection) => selectRejections(ports, selection),
    heldBack: (selection) => listHeldBack(ports, selection),
    napping: (endpoint) => readNapping(ports, endpoint),
    park: (actor, selection) => park(ports, actor, selection),
    correctBody: (actor, selection, raw, ifRevision) => correctBody(ports, actor, selection, raw, ifRevision),
    retry: (actor, selection, options) => retry(ports, actor, selection, options),
    discard: (actor, selection, options) => discard(ports, actor, selection, options),
    redirects: (signal) => listRedirects(untilAborted(paced, signal)),
    uncountedRedirects: () => readRedirects(ports),
    addRedirect: (actor, redirect) => putRedirect(ports, actor, redirect),
    removeRedirect: (actor, from, type) => dropRedirect(ports, actor, from, type),

    planMove: (request, { checkNodes }) => planMove(ports, request, checkNodes),
    move: (actor, request) => ask(ports, actor, request),
    moveProgress: (generation) => readMoveProgress(ports, generation),
    waitForMove: (generation, onProgress) => waitForMove(ports, generation, onProgress),
    moveLeftovers: (plan, signal) => readLeftovers(untilAborted(paced, signal), plan),
    redirectLeftover: (actor, leftover) => redirectLeftover(ports, actor, leftover),

    pin: (actor, pin) => pinKey(ports, actor, pin),
    unpin: (actor, key, endpoint) => unpinKey(ports, actor, key, endpoint),
    spread: (actor, { endpoint, keys }) => ask(ports, actor, { kind: 'spread', endpoint, keys }),
    unspread: (actor, spread) => unspreadKeys(ports, actor, spread),
    drain: (actor, node) => ask(ports, actor, { kind: 'drain', node }),
    waitForDrain: (node, onProgress) => waitForDrain(ports, node, onProgress),
    undrain: (actor, node) => ask(ports, actor, { kind: 'undrain', node }),
    pause: (actor, endpoint) => ask(ports, actor, { kind: 'pause', endpoint }),
    resume: (actor, endpoint) => ask(ports, actor, { kind: 'resume', endpoint }),
  };
}
