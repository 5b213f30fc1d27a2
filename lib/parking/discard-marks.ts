// A parked record is not always the only copy of its message. The node that parked it may have died before it deleted
// the lane message, its write may land a second time, and a router may have sent the message twice, even to two endpoints.
// So a discard leaves a mark, by which nodes know such copies.
//
// What a handler sends or forwards can also enter the entry queue twice, at two positions, if its node dies before it has
// acknowledged its own command. Nobody has asked for that repeat, so it has a second mark that does not go by position. That is
// kept for as long as an id would be, since a repeat that comes any later is parked as a possible copy.
import { fromItem, read, readAll, readFirstItems, write, type StorePorts } from '../platform/store/items';
import { OUTLIVES_QUEUES_MS } from '../platform/store/payloads';
import { choicesOf, hasForked } from '../protocol/branch';
import { CHECKPOINT, type DroppedSend } from '../protocol/checkpoint';
import { descentOf, otherDescentsOf, ownStepOf, scopeOf, type Descent, type Subscribed } from '../protocol/id-lineage';
import { digest } from '../protocol/json';
import { isFromHandler, LATE_MS, latenessMs, OUTLIVES_COPIES_MS, sendingAt } from '../protocol/lateness';
import { AWS_LIMITS } from '../protocol/limits';
import type { Arrival, Message } from '../protocol/message';
import type { Parked } from '../protocol/parked';
import { PARTITIONS } from '../protocol/partitions';
import { positionOf, sortablePosition, type Position } from '../protocol/position';
import { kinshipAt } from '../protocol/senders';
import { areSiblings, hasWayLeft, isSameWay } from '../protocol/siblings';

// The marks lie beside the key's checkpoints, whose sort keys are the names of endpoints and so have no space.
const PREFIX = '* ';
const keyOf = (group: string, message: Message) => ({
  pk: PARTITIONS.note + group,
  sk: `${PREFIX}${sortablePosition(message)} ${message.subscription ?? ''}`,
});

/**
 * Lists the keys from which a router's second copy has been discarded, or something that a handler has only just sent, and those with a redirected run. Another copy
 * may still be on its way, and nothing in it tells its node to look for a mark. No message group has a space in it, so this is no key's partition.
 */
const AWAITING_COPIES = `${PARTITIONS.note} awaiting copies`;

/** Until a send is late, with ample room for an operator's clock. SQS does not drop its repeat if either copy is in a pack. */
export const FRESH_MS = 3 * AWS_LIMITS.deduplicationMs;
const SENT_PREFIX = 'sent ';

type Sent = Subscribed &
  Pick<
    Message,
    | 'id'
    | 'type'
    | 'branch'
    | 'senders'
    | 'unshiftedStem'
    | 'formerIds'
    | 'laterId'
    | 'sentAt'
    | 'cause'
    | 'causeSentAt'
    | 'delayedMs'
    | 'repeatMs'
  > &
  Pick<Message, 'forwards' | 'forwardTo' | 'hops' | 'via' | 'sent' | 'cameThrough' | 'corrections' | 'reruns'>;

/** Its lateness with no parked time excused, since SQS's five minutes and a listing run on meanwhile. */
const onItsWayMs = ({ sentAt, causeSentAt, delayedMs }: Sent, at: number) =>
  latenessMs({ sentAt, causeSentAt, delayedMs }, at);

/** Whether Laneway itself may put it in the entry queue a second time: a handler has sent it, or a router has stored it as a timer. */
export const mayComeTwice = (message: Sent) => isFromHandler(message) || message.causeSentAt !== undefined;

/**
 * What such copies have in common, also across a deploy that changes the rest of their id. A sender's own repeat leads to the same
 * ids with another time, so what that sends may run.
 */
function stemNameOf(message: Sent, { stem } = descentOf(message)): string {
  // The stem of what a handler sends has the type in it already.
  const scope = message.cause ? '' : scopeOf(message);
  return `${String(sendingAt(message)).padStart(15, '0')} ${digest(stem + scope)}`;
}

export const branchOf = (message: Sent, { branch } = descentOf(message)) => branch + ownStepOf(message);
const pathOf = ({ forwards, forwardTo, hops }: Sent) => digest(JSON.stringify([forwards, forwardTo, hops]));

/** What those of them have in common that have come the same way. */
export function sendNameOf(message: Sent, place: Place = descentOf(message)): string {
  // The sends of several handlers of one command can have the same unshifted stem.
  const senders = place.isUnshifted ? message.senders : '';
  return `${stemNameOf(message, place)} ${digest(choicesOf(branchOf(message)) + pathOf(message) + senders)}`;
}

type Place = Descent & { readonly isUnshifted?: true };

/** A copy that has come past other forwarders has another stem, and then the two have an unshifted one in common. */
export function placesOf(message: Sent): Place[] {
  const [own, { unshiftedStem }] = [descentOf(message), message];
  return unshiftedStem ? [own, { ...own, stem: unshiftedStem, isUnshifted: true }] : [own];
}

const ANYWHERE = '*';

/**
 * A deploy can give a forwarded command's second copy another path. If its forwarders have done nothing else, that is dropped anywhere.
 * If one has also sent something, or forwarded it to another endpoint, it may have yet to finish that, and a sibling is no copy.
 * Then it is dropped only at the endpoint that has parked it, unless that is one of its forwarders too.
 */
function reachOfMark({ forwardTo, via, sent = [], hops, cameThrough = [] }: Sent): string | undefined {
  if (via && sent.length === 0 && !hasForked(hops)) return ANYWHERE;
  return forwardTo && cameThrough.includes(forwardTo) ? undefined : forwardTo;
}

/** Whether a handler may have sent this before, so long ago that SQS has let it in again. `at` is by SQS's clock. */
export function mayBeSentAgain(message: Sent, at: number): boolean {
  return mayComeTwice(message) && onItsWayMs(message, at) > LATE_MS;
}

/**
 * Whether a message has been on its way for so long that its key's place on the list of those that await copies may have expired
 * meanwhile, as it can in the lane of an endpoint that is down.
 */
export function mayOutliveListing(message: Sent, at: number): boolean {
  return onItsWayMs(message, at) > FRESH_MS - AWS_LIMITS.deduplicationMs;
}

/** Records that an operator has discarded or cancelled a message, if it may come twice. */
export async function markSendDropped(
  ports: StorePorts,
  group: string,
  message: Sent,
  spared: Pick<DroppedSend, 'corrections' | 'reruns'> = {},
): Promise<void> {
  if (!mayComeTwice(message)) return;
  for (const place of placesOf(message)) {
    const key = { pk: PARTITIONS.note + group, sk: SENT_PREFIX + sendNameOf(message, place) };
    const droppedSend = {
      branch: branchOf(message),
      senders: message.senders,
      isUnshifted: place.isUnshifted,
      path: pathOf(message),
      reach: reachOfMark(message),
      ...spared,
    };
    await write(
      ports,
      CHECKPOINT,
      key,
      { droppedSend, discardedFrom: message.forwardTo },
      { keepMs: OUTLIVES_COPIES_MS },
    );
  }
}

/** The latest cause of any of a key's dropped sends, by SQS's clock. */
export async function lastDroppedCauseAt(ports: StorePorts, group: string): Promise<number | undefined> {
  const [item] = await readFirstItems(ports, PARTITIONS.note + group, 1, { prefix: SENT_PREFIX, descending: true });
  return item && Number(item.sk.split(' ')[1]);
}

/**
 * Whether a message that has come at this time is a handler's repeat of one that an operator has dropped. One that is not late
 * is looked up only if its cause is no newer than `lastCauseAt`, so a busy key does not pay a read for each command. It is `perhaps`
 * one if a deploy has replaced both the way of the dropped send and a sibling's, since it may have come in the place of either, or has
 * put another handler's send in its place.
 */
export async function isDroppedSend(
  ports: StorePorts,
  group: string,
  { message, endpoint }: { readonly message: Sent; readonly endpoint?: string },
  at: number,
  lastCauseAt = -Infinity,
): Promise<boolean | 'perhaps'> {
  if (!mayBeSentAgain(message, at) && sendingAt(message) > lastCauseAt) return false;
  const isSure: boolean[] = [];
  const own = descentOf(message);
  // A router reads this for each delayed send, and leaves the ids of the other protocol to the node that gets it.
  const places: Place[] = [...placesOf(message), ...(endpoint ? otherDescentsOf(message, own.branch) : [])];
  for (const descent of places) {
    const prefix = SENT_PREFIX + stemNameOf(message, descent);
    for await (const { value } of readAll(ports, CHECKPOINT, PARTITIONS.note + group, { prefix })) {
      if (!value.droppedSend || !reaches(value.droppedSend, value.discardedFrom, message, endpoint)) continue;
      const branches = [value.droppedSend.branch, branchOf(message, descent)] as const;
      const kinship = kinshipAt(value.droppedSend, { ...descent, branch: branches[1], senders: message.senders });
      if (kinship && kinship !== 'forwarder' && !areSiblings(...branches))
        isSure.push(kinship !== 'other' && (isSameWay(...branches) || !hasWayLeft(...branches)));
    }
  }
  return isSure.includes(true) || (isSure.length > 0 && 'perhaps');
}

/** Whether the mark of a send with its stem, which was parked at `parkedAt` if it had been forwarded, holds for the forwards that a message has come by. */
function reaches(
  { path, reach, corrections = Infinity, reruns = Infinity }: DroppedSend,
  parkedAt: string | undefined,
  message: Sent,
  endpoint?: string,
) {
  if ((message.corrections ?? 0) >= corrections || (message.reruns ?? 0) > reruns) return false;
  if (path === pathOf(message)) return true;
  const isReached = reach === ANYWHERE || (reach !== undefined && reach === endpoint);
  // What has come out of the endpoint that parked a command was forwarded by a run of it there, and is owed to the next endpoint.
  return isReached && !message.cameThrough?.some((passed) => passed === parkedAt);
}

/** A timer has no position yet. But a node looks for a send's mark only at a key with that of a position, so it gets one that nothing has. */
export async function markCancelled(ports: StorePorts, group: string, message: Message): Promise<void> {
  await markSendDropped(ports, group, message);
  await markDiscarded(ports, { group, chain: '', source: '', generation: 0, message: { ...message, sequence: '0' } });
}

/** Drops Laneway's own copies that have an earlier body than this record. The record itself has as many corrections as the marks, and stays. */
export async function markCorrected(ports: StorePorts, record: Parked): Promise<void> {
  await markSendDropped(ports, record.group, record.message, { corrections: record.message.corrections });
  await markDiscarded(ports, record, record.message.corrections);
}

/** Drops Laneway's own copies of a record that a redirect has had run in another store. Those that come by other paths may be its forwards. */
export async function markRunElsewhere(ports: StorePorts, record: Parked): Promise<void> {
  await markSendDropped(ports, record.group, { ...record.message, via: undefined });
  await markDiscarded(ports, record);
}

export async function markDiscarded(
  ports: StorePorts,
  record: Pick<Parked, 'group' | 'chain' | 'message' | 'source' | 'generation'>,
  corrections?: number,
): Promise<void> {
  const { group, chain, message, source, generation } = record;
  if (message.resent) await awaitCopies(ports, group, 'resent', OUTLIVES_QUEUES_MS);
  if (mayComeTwice(message) && onItsWayMs(message, ports.clock.wall()) < FRESH_MS)
    await awaitCopies(ports, group, 'sent', FRESH_MS);
  const mark = { settled: { ...positionOf(message), source, generation }, discardedFrom: chain, corrections };
  // A node looks for a send's own mark only where it finds one of these, so this is kept for as long.
  const keepMs = mayComeTwice(message) ? OUTLIVES_COPIES_MS : OUTLIVES_QUEUES_MS;
  await write(ports, CHECKPOINT, keyOf(group, message), mark, { keepMs });
}

/** Whether this very message has been discarded or corrected. A record stays if only its twin in another chain has been discarded. */
export async function hasMark(ports: StorePorts, group: string, arrival: Arrival, isRecord: boolean): Promise<boolean> {
  const mark = (await read(ports, CHECKPOINT, keyOf(group, arrival.message)))?.value;
  if (mark?.settled?.source !== arrival.source) return false;
  if (mark.corrections !== undefined) return (arrival.message.corrections ?? 0) < mark.corrections;
  return !isRecord || mark.discardedFrom === arrival.endpoint;
}

/** No later message of the key has a mark. */
export async function lastDiscarded(ports: StorePorts, group: string): Promise<Position | undefined> {
  const [item] = await readFirstItems(ports, PARTITIONS.note + group, 1, { prefix: PREFIX, descending: true });
  return item && fromItem(CHECKPOINT, item).value.settled;
}

/** Has nodes read a key's marks for this long. Each reason has an item of its own, so that a short time does not replace a long one. */
export async function awaitCopies(ports: StorePorts, group: string, reason: string, keepMs: number): Promise<void> {
  await write(ports, CHECKPOINT, { pk: AWAITING_COPIES, sk: `${group} ${reason}` }, {}, { keepMs });
}

/** The first of the keys that may yet get a first copy of something discarded, and whether they are all. */
export async function sampleAwaitingCopies({ store }: StorePorts, limit: number) {
  const { items, next } = await store.query(AWAITING_COPIES, { limit });
  return { groups: items.map(({ sk }) => sk.split(' ')[0] ?? sk), complete: next === undefined };
}
