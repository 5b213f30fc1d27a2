import type { Decision } from '../protocol/cluster-view';
import type { Deployment } from '../protocol/deployment';
import type { NodeBeat } from '../protocol/heartbeat';
import { isRefused, refuse, type Refused, type RequestRefusal } from '../protocol/refusal';
import type { AdminRequest } from '../protocol/requests';
import {
  currentGeneration,
  oldestGeneration,
  type Lane,
  type Overrides,
  type RequestOutcome,
  type RoutingTable,
} from '../protocol/routing-table';
import { applyDeployment, placeKeys, retireGeneration } from './generations';
import { toSentence, wordRequestRefusal } from './refusals';
import { applyRequest, type Moment, type UnreadableRequest } from './requests';
import { withReroutedAt } from './rerouted';

const OUTCOMES_KEPT = 30;
/** A refusal can name hundreds of long keys, and the outcomes must stay within the room that the table keeps spare. */
const REFUSAL_CHARS = 1500;

/** The table's next contents, with what was decided. It is the same object if nothing was. */
export interface Plan {
  readonly table: RoutingTable;
  readonly decisions: readonly Decision[];
}

/** Whether a table can be stored. */
type Fits = (table: RoutingTable) => boolean;

/**
 * Applies a deploy. If the table would be too large with it, the deploy is marked as pending and the previous config
 * stays in force, which is safe because a deploy deletes no lane. The leader calls this at every step, so a pending
 * deploy is applied as soon as there is room.
 */
export function planDeployment(
  table: RoutingTable,
  deployment: Deployment,
  rev: string,
  wall: number,
  fits: Fits,
): Plan {
  if (table.deploymentRev === rev) return { table, decisions: [] };
  const next = { ...withReroutedAt(applyDeployment(table, deployment, rev), wall), pendingDeploymentRev: undefined };
  if (fits(next)) return { table: next, decisions: deploymentDecisions(table, next) };
  if (table.pendingDeploymentRev === rev) return { table, decisions: [] };
  const why = 'its config does not fit the routing table beside earlier changes and overrides';
  return {
    table: { ...table, pendingDeploymentRev: rev },
    decisions: [{ kind: 'generation', what: 'a deploy is pending', why }],
  };
}

/** What a deploy has changed, including what it has done to operators' overrides and pauses. */
function deploymentDecisions(before: RoutingTable, after: RoutingTable): Decision[] {
  const decisions: Decision[] = [];
  const decide = (what: string, why: string, endpoint?: string) =>
    decisions.push({ kind: 'generation', endpoint, what, why });
  if (before.pendingDeploymentRev) decide('no deploy is pending any more', 'the latest config fits the routing table');
  const { number } = currentGeneration(after);
  if (number !== currentGeneration(before).number)
    decide(`generation ${number} begins`, 'a deploy changed the routes or lanes');

  const ended = (kind: keyof Overrides) => before.overrides[kind].length - after.overrides[kind].length;
  for (const kind of (['moves', 'pins', 'spreads'] as const).filter((one) => ended(one) > 0)) {
    decide(`${ended(kind)} of the operators' ${kind} ended`, 'the config now says the same, or lacks what they name');
  }
  for (const endpoint of before.paused.filter((name) => !after.paused.includes(name))) {
    decide('the pause ends', 'a deploy removed the endpoint, so its lanes must drain', endpoint);
  }
  for (const endpoint of Object.keys(currentGeneration(after).rules.lanes)) {
    const { length } = placeKeys(after, endpoint).crowded;
    if (length > 0)
      decide(
        `no lane is free for ${length} of its pinned or spread keys`,
        'the config gives it too few lanes',
        endpoint,
      );
  }
  return decisions;
}

/** Grants or refuses a request, and records the outcome for its sender. */
export function planRequest(
  table: RoutingTable,
  id: string,
  request: AdminRequest | UnreadableRequest,
  moment: Moment,
  fits: Fits,
): Plan {
  if (table.outcomes.some((outcome) => outcome.id === id)) return { table, decisions: [] };
  const judged = judge(table, request, moment, fits);
  const next = isRefused(judged) ? table : withReroutedAt(judged, moment.wall);
  const { refusal, refusalData } = isRefused(judged) ? toStored(judged.refused) : {};
  const outcome = { id, refusal, refusalData, generation: currentGeneration(next).number };
  const outcomes = [...table.outcomes, outcome].slice(-OUTCOMES_KEPT);
  const what = `${refusal ? 'refused' : 'applied'} ${describeRequest(request)}`;
  return { table: { ...next, outcomes }, decisions: [{ kind: 'request', what, why: refusal ?? 'an operator asked' }] };
}

/**
 * The text is for earlier releases of the command, and for any that does not know the code. Only the text can be cut.
 */
function toStored(reason: RequestRefusal): Pick<RequestOutcome, 'refusal' | 'refusalData'> {
  const [cause, wayOut] = wordRequestRefusal(reason);
  const cut = (text: string) => (text.length > REFUSAL_CHARS ? `${text.slice(0, REFUSAL_CHARS)}…` : text);
  return {
    refusal: toSentence([cut(cause), wayOut && cut(wayOut)]),
    refusalData: JSON.stringify(reason).length > REFUSAL_CHARS ? undefined : reason,
  };
}

function judge(
  table: RoutingTable,
  request: AdminRequest | UnreadableRequest,
  moment: Moment,
  fits: Fits,
): RoutingTable | Refused<RequestRefusal> {
  try {
    const next = applyRequest(table, request, moment);
    return isRefused(next) || fits(next) ? next : refuse({ code: 'table-full' });
  } catch (error) {
    // A request stays stored until it has an outcome, so one that threw would stop the leader at every later step.
    return refuse({ code: 'malformed-request', error: String(error) });
  }
}

function describeRequest({ kind, ...rest }: AdminRequest | UnreadableRequest): string {
  const details = Object.entries(rest).map(([name, value]) => `${name}=${String(value)}`);
  return `${kind} ${details.join(' ')}`.slice(0, 300);
}

/** Retires the oldest generation once its lanes hold no more of its messages. */
export function planRetirement(
  table: RoutingTable,
  nodes: readonly NodeBeat[],
  isDeleted: (lane: Lane) => boolean,
): Plan {
  const next = retireGeneration(table, nodes, isDeleted);
  if (next === table) return { table, decisions: [] };
  return {
    table: next,
    decisions: [
      { kind: 'generation', what: `generation ${oldestGeneration(table)} retires`, why: 'its lanes are drained' },
    ],
  };
}
