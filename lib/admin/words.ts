// The sentences that the command and the console share. They name no flag and no button, and they run in a browser too.
import type { DiscardSummary } from '../parking/discard';
import { clockTime, counted, number } from '../text/numbers';
import type { EraseSummary } from './erase';
import type { KeyAtEndpoint } from './explain';
import type { Failure } from './failures';
import type { HeldBack } from './held-back';
import type { RoutesView } from './routes';
import type { EndpointStatus, Status } from './status';
import type { PendingDeploy } from './table';

/** Each follows the word "because". */
export const HELD_BACK_BECAUSE: Record<HeldBack['reason'], string> = {
  retry: 'the command has failed, and is backing off',
  outage: 'the handler keeps failing, which looks like an outage',
  outbox: 'the command has committed, and what its handler sent has not gone out',
  fence: 'of a change of lanes that the old lane has not finished',
  ability: 'the node has no handler for the command, or cannot read its state',
  conflict: 'another endpoint is changing the same state',
  slot: 'slow handlers have all the slots that they may, or an earlier call has not returned',
  quarantine: 'a node crashed while the command ran, so it waits to run apart from others',
  aws: 'a call to AWS keeps failing',
};

const PENDING_BECAUSE: Record<PendingDeploy['waitsFor'], string> = {
  leader: 'No leader has seen it yet.',
  drain: 'It does not fit the routing table while earlier changes drain, and is applied as soon as it fits.',
  room: 'It does not fit the routing table. Remove pins, spreads or moves, or deploy a smaller config.',
};

/** Of a parked message that has not failed. */
export function waitingLine({ discarded, retrying }: Pick<Failure, 'discarded' | 'retrying'>): string {
  if (discarded) return 'It is discarded, and waits for a node to send what it may have committed.';
  return retrying ? 'It is being retried.' : 'It waits for its turn to run.';
}

export function pendingDeployLines(pending: PendingDeploy | null): string[] {
  return pending
    ? [`A deploy is pending, so the config from before it is in force. ${PENDING_BECAUSE[pending.waitsFor]}`]
    : [];
}

/** What is unusual about a context as a whole. */
export function contextWarnings(view: Status): string[] {
  return [
    ...pendingDeployLines(view.pendingDeploy),
    ...(view.deaf ? ['The leader cannot hear heartbeats, so it declares nobody dead.'] : []),
    ...(view.inboxDelayMs
      ? [`Its inbox is ${Math.round(view.inboxDelayMs / 1000)} s behind. Raise routerMemorySize, or run fewer nodes.`]
      : []),
    ...(view.drainingGenerations > 0
      ? [`Draining after ${counted(view.drainingGenerations, 'change')} of routes or lanes.`]
      : []),
    ...sendLoopLines(view),
    ...view.backloggedKeys.map(backlogLine),
  ];
}

function backlogLine({ key, waitedMs }: Status['backloggedKeys'][number]): string {
  return (
    `The commands of ${key} wait ${Math.round(waitedMs / 1000)} s in the entry queue. Past 120,000 messages, its backlog ` +
    "delays every other key. Laneway's client would pack them."
  );
}

function sendLoopLines({ sendLoop }: Status): string[] {
  if (!sendLoop) return [];
  const { type, key, endpoint, depth } = sendLoop;
  return [
    `Handlers may be sending to each other in a loop: ${type} for ${key} at ${endpoint} came of ${number(depth)} sends in a row.`,
  ];
}

/** `wakeAt` is set for an endpoint that sleeps through an outage. */
function asleepRemark(wakeAt: number | undefined): string {
  return wakeAt === undefined ? 'asleep' : `in an outage, asleep until ${clockTime(wakeAt)}`;
}

/** Empty where all is well. */
export function endpointRemark({ paused, removed, state, wakeAt, nodes, unownedLanes }: EndpointStatus): string {
  if (paused) return state === 'asleep' ? 'paused, asleep' : 'paused';
  if (removed) return 'removed';
  if (state !== 'awake') return state === 'asleep' ? asleepRemark(wakeAt) : state;
  if (nodes === 0) return 'no nodes';
  return unownedLanes > 0 ? `${unownedLanes} unowned` : '';
}

export function placeRemarks({
  external,
  paused,
  asleep,
  wakeAt,
  nextNode,
  pinnedTo,
  spreadFrom,
}: KeyAtEndpoint): string {
  const all = [
    external && 'an external queue',
    paused && 'paused',
    asleep && asleepRemark(wakeAt),
    nextNode && `going to ${nextNode}`,
    pinnedTo && `pinned to ${pinnedTo}`,
    spreadFrom && `kept apart from ${spreadFrom.join(', ')}`,
  ];
  return all.filter(Boolean).join('; ');
}

export const underPrefixAdvice = (type: string) =>
  `To make the move of ${type} permanent, replace the subscription by prefix with one for each type.`;

export const CONFIG_ADVICE =
  'To make the overrides permanent, deploy a config that says this. They then go by themselves.';

/** JSON with a line for each route, subscription and endpoint, as configs are usually written. */
export function configLines(config: NonNullable<RoutesView['config']>): string[] {
  const commas = (lines: string[]) => lines.map((line, index) => (index < lines.length - 1 ? `${line},` : line));
  const parts = Object.entries(config).map(([name, part]) => {
    const list = Array.isArray(part);
    const items = Object.entries(part).map(
      ([key, item]) => `    ${list ? '' : `${JSON.stringify(key)}: `}${JSON.stringify(item)}`,
    );
    return [`  "${name}": ${list ? '[' : '{'}`, ...commas(items), `  ${list ? ']' : '}'}`].join('\n');
  });
  return ['{', ...commas(parts).flatMap((part) => part.split('\n')), '}'];
}

const NOUNS = {
  states: 'state',
  timers: 'timer',
  parked: 'parked message',
  results: 'result',
  rejections: 'rejection',
  payloads: 'stored payload',
  auditBodies: 'audited original',
} as const satisfies Partial<Record<keyof EraseSummary, string>>;

/** `named` says which keys were erased. */
export function erasureLines(summary: EraseSummary, named: string): string[] {
  const { complete, queuedAt, outOfReach } = summary;
  const erased = (Object.keys(NOUNS) as (keyof typeof NOUNS)[])
    .filter((name) => summary[name] > 0)
    .map((name) => counted(summary[name], NOUNS[name]));
  return [
    erased.length > 0 ? `Erased ${erased.join(', ')}.` : `Nothing was stored of ${named}.`,
    ...(complete
      ? []
      : ["A parked message that a node is committing is left, or an error in the leader's view. Erase again."]),
    ...(queuedAt.length > 0
      ? [`Earlier commands may still be queued for ${queuedAt.join(', ')}. Erase again once they have run.`]
      : []),
    'It cannot reach:',
    ...outOfReach.map((what) => `  ${what}`),
  ];
}

/** Empty if nothing was selected. `where` names the places in which the interface shows the audit and a key's state. */
export function discardLines(
  { discarded, mayHaveApplied, tooLate, awaitingNode = 0 }: DiscardSummary,
  where: { readonly audit: string; readonly state: string },
): string[] {
  return [
    discarded > 0 && `Discarded ${counted(discarded, 'message')}. ${where.audit} has the bodies.`,
    mayHaveApplied > 0 &&
      `${number(mayHaveApplied)} of them may have been applied before, as by a node that then stopped answering. ` +
        `${where.state} shows the state.`,
    awaitingNode > 0 &&
      `${number(awaitingNode)} will stay listed until a node has read your store, and sent what was committed there. ` +
        '`laneway discard --drop-sends` gives those sends up.',
    tooLate > 0 && `${counted(tooLate, 'message')} could not be discarded, since a retry got there first.`,
  ].filter((line) => typeof line === 'string');
}

export const misspeltType = (type: string, meant: string) => `no route takes the type "${type}"; spell it "${meant}"`;

export const doubtfulCancelsLine = (count: number) =>
  `${number(count)} of them may have fired as another copy, or been replaced by a timer that will still fire. ` +
  "Check the key's state and parked messages, and list its timers again once its node has caught up.";

export const OLD_BODY_LINE =
  'It may have taken effect with its old body, which the new one then does not replace. Check the state afterwards.';
