import { readClusterView, VIEW_MS } from '../cluster/view-store';
import { REPORT_AFTER_MS } from '../lanes/held-back';
import { checkpointKey } from '../lanes/key-progress';
import type { Ports } from '../platform/ports';
import { read } from '../platform/store/items';
import { CHECKPOINT } from '../protocol/checkpoint';
import type { ClusterView } from '../protocol/cluster-view';
import {
  covers,
  isParkable,
  MOST_GROUPS,
  type EndpointHeldBack,
  type HeldBackKey,
  type WaitReason,
} from '../protocol/held-back';
import { toSqsId } from '../protocol/key';
import { laneEndpoints } from '../protocol/routing-table';
import type { Selection } from './failures';
import { viewTable } from './table';

/** Keys that are neither running nor parked, and wait for one reason with commands of one type. */
export interface HeldBack {
  readonly endpoint: string;
  readonly reason: WaitReason;
  /** Null where the wait is not for one command. */
  readonly type: string | null;
  readonly keys: number;
  /** When the first of them began to wait, by its node's clock. */
  readonly since: number;
  /** One of their errors, or in an outage that of their type. */
  readonly error: string | null;
  readonly stack: string | null;
  /** Whether `park` can park them. */
  readonly parkable: boolean;
  /** A few of the keys. One that SQS cannot carry as it is appears as its hash. */
  readonly examples: readonly { readonly key: string; readonly commandId?: string }[];
  /** For a single key: its node has noted the wait, and the leader's view cannot tell whether it has ended since. */
  readonly unconfirmed?: true;
}

export type HeldBackSelection = Pick<Selection, 'endpoint' | 'type' | 'key' | 'error'>;

export function heldBackOf(group: Omit<EndpointHeldBack, 'failingKeys'>): HeldBack {
  const { endpoint, reason, type = null, keys, since, error = null, stack = null, examples } = group;
  return {
    ...{ endpoint, reason, type, keys, since, error, stack },
    parkable: isParkable(reason),
    examples: examples.map(({ group: key, id }) => ({ key, commandId: id })),
  };
}

/** The largest groups first. With a key, that key's own waits. */
export async function listHeldBack(ports: Ports, selection: HeldBackSelection): Promise<HeldBack[]> {
  const { endpoint, type, key, error } = selection;
  const view = await readClusterView(ports);
  const all =
    key === undefined
      ? (view?.heldBack ?? []).map(heldBackOf)
      : await readKeyWaits(ports, view, laneEndpoints(await viewTable(ports)), key);
  return all.filter(
    (one) =>
      covers({ endpoint, type }, { endpoint: one.endpoint, type: one.type ?? undefined }) &&
      (error === undefined || one.error?.includes(error)),
  );
}

/** What one key waits for, in those of these endpoints where it waits. */
export async function readKeyWaits(
  ports: Ports,
  view: ClusterView | undefined,
  endpoints: readonly string[],
  key: string,
): Promise<HeldBack[]> {
  const waits = endpoints.map(async (endpoint) => {
    const checkpoint = await read(ports, CHECKPOINT, checkpointKey(endpoint, toSqsId(key)));
    const wait = judgeWait(view, endpoint, key, checkpoint?.value.heldBack);
    // With no leader to store a newer view, the wait may have ended long ago.
    const isOld = view !== undefined && ports.clock.wall() - view.at > 2 * VIEW_MS;
    return wait && isOld ? { ...wait, unconfirmed: true as const } : (wait ?? []);
  });
  return (await Promise.all(waits)).flat();
}

/**
 * Puts the two accounts of a key together. The view is recent, but names only a few keys of each group. The key's
 * checkpoint has its own error, but is written only after some seconds, and stays if its node fails to clear it.
 */
function judgeWait(
  view: ClusterView | undefined,
  endpoint: string,
  key: string,
  noted: HeldBackKey | undefined,
): HeldBack | undefined {
  // A leader that cannot hear, as while SNS is down, has only old heartbeats.
  const groups = view?.deaf ? [] : (view?.heldBack ?? []).filter((group) => group.endpoint === endpoint);
  const describe = ({ id, ...wait }: HeldBackKey) => {
    // A key that an outage holds back before it has run stores only the name of its type's error. The view has the rest.
    const isUntried = wait.reason === 'outage' && !wait.failures;
    const outage = groups.find(({ reason, type }) => isUntried && reason === 'outage' && type === wait.type);
    const { error, stack } = outage?.error === undefined ? wait : outage;
    return heldBackOf({ ...wait, error, stack, endpoint, keys: 1, examples: [{ group: key, id }] });
  };
  const sqsId = toSqsId(key);
  for (const { reason, type, since, keys, error, stack, examples } of groups) {
    const listed = examples.find(({ group }) => group === sqsId);
    if (!listed) continue;
    if (noted?.reason === reason && noted.id?.startsWith(listed.id ?? '') !== false) return describe(noted);
    // The error of a group of several may be another key's.
    return describe({ reason, type, id: listed.id, since, ...(keys === 1 && { error, stack }) });
  }
  if (!noted) return undefined;
  const mayBeUnlisted = groups.some(
    ({ reason, type, keys, examples }) => reason === noted.reason && type === noted.type && keys > examples.length,
  );
  const isComplete = view?.heldBack !== undefined && !view.deaf && view.heldBack.length < MOST_GROUPS;
  const hasEnded = isComplete && !mayBeUnlisted && view.at > noted.since + REPORT_AFTER_MS;
  return hasEnded ? undefined : { ...describe(noted), unconfirmed: true };
}
