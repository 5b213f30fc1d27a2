import { inPlaceOfGone } from '../../parking/diversions';
import { withParkedTime } from '../../parking/excused-time';
import { readRedirects } from '../../parking/redirect-store';
import { messageOf, readParked } from '../../parking/store';
import type { Ports, Received } from '../../platform/ports';
import type { Stored } from '../../platform/store/items';
import { MissingPayload, readPayload } from '../../platform/store/payloads';
import { lazyBody, openedIn, readEntry, SIGNAL, type Order } from '../../protocol/entry';
import { own } from '../../protocol/json';
import { toSqsId } from '../../protocol/key';
import { STORED_MESSAGE, type Message, type QueryMessage } from '../../protocol/message';
import type { Parked } from '../../protocol/parked';
import { positionOf, trimSequence, type Position } from '../../protocol/position';
import type { Inquiry } from '../../protocol/results';
import { currentGeneration, type RoutingTable, type Rules } from '../../protocol/routing-table';
import { PROBLEM_ATTRIBUTE } from '../../protocol/source';
import { hasCurrentProtocol } from '../../protocol/version';
import { patienceLeftMs } from '../../protocol/queries';
import type { Routed } from '../../routing/fence';
import { endpointsFor, hasEndpoint, routesFor, whyUnanswerable } from '../../routing/rules';
import { isUnnamed, mayBeSameStore } from '../../routing/same-store';
import { lastHeirOf } from '../../routing/subscriptions';
import { whyUnstorable, type TimerOrder } from '../../timers/signals';
import { readTimer, type StoredTimer } from '../../timers/store';
import { readPackProgress } from './pack-progress';

/**
 * A decoded message of the entry queue, or one command or event of a pack. One with neither `routed` nor `problem` is deleted
 * without being sent on.
 */
export interface DecodedEntry {
  readonly position: Position;
  /** More of its pack comes after it, so its entry message may not be deleted yet. */
  readonly hasMore?: boolean;
  readonly routed?: Routed;
  readonly message?: Message;
  /** For a wake signal: the chain of parked messages that its node should look at. */
  readonly wake?: string;
  /** For an inquiry. It has no `routed` if no node can be asked. */
  readonly inquiry?: Inquiry;
  /** For a query whose caller is still waiting. */
  readonly query?: QueryMessage;
  /** For a recall signal: the parked record that is being routed again, and is deleted once that is done. */
  readonly recalled?: Stored<Parked>;
  /** For a timer signal. */
  readonly timerOrder?: TimerOrder;
  /** For a due signal: the stored timer whose command is being routed, and is deleted once that is done. */
  readonly fired?: StoredTimer;
  /** In place of that: a timer that an operator has begun to cancel. It has left the index, so the router finishes that. */
  readonly cancelling?: StoredTimer;
  /** For a nudge that asks for a router to run. */
  readonly wakesRouter?: boolean;
  /** Why it cannot be routed, whatever the routes say. */
  readonly problem?: string;
}

/**
 * Decodes a key's first message, and those after it up to the next signal. `forwarded` says how many of the first message's
 * commands to leave out, if it is a pack.
 */
export async function decodeEntries(
  ports: Ports,
  table: RoutingTable,
  messages: readonly Received[],
  forwarded: number,
  rerouting: boolean,
): Promise<DecodedEntry[]> {
  const entries: DecodedEntry[] = [];
  for (const received of messages) {
    const read = readEntry(received, table.deployment.eventsTopicArn, table.deployment.followedTopicArns);
    const firstTry = !rerouting && received.receiveCount === 1;
    const resent = !firstTry || undefined;
    if (read.kind !== 'message' && read.kind !== 'pack')
      return entries.length > 0 ? entries : [await decodeSignal(ports, table, received, read, resent)];
    const opened = openedIn(read);
    const stored = read.kind === 'pack' ? await readPackProgress(ports, table.deployment, received) : 0;
    for (const one of opened.slice(Math.max(stored, entries.length === 0 ? forwarded : 0))) {
      const message = Object.assign(one.message, { protocol: table.protocol, resent });
      entries.push(toDecodedEntry(received.group, message, firstTry, one.body, one !== opened.at(-1)));
    }
  }
  return entries;
}

function toDecodedEntry(
  group: string,
  message: Message,
  firstTry = false,
  body = lazyBody(message.raw),
  hasMore = false,
): DecodedEntry {
  const { type, event, subscription, forwardTo } = message;
  const routed = { type, event, subscription, forwardTo, group, body, firstTry };
  const problem = message.attributes?.[PROBLEM_ATTRIBUTE]?.value;
  return problem ? { position: message, hasMore, message, problem } : { position: message, hasMore, message, routed };
}

async function decodeSignal(
  ports: Ports,
  table: RoutingTable,
  received: Received,
  signal: Order,
  resent: true | undefined,
): Promise<DecodedEntry> {
  const { group } = received;
  // A message that a signal carries or brings back takes the signal's place in its key's order.
  const here = { sequence: trimSequence(received.sequence), index: undefined };
  const refuse = (problem: string): DecodedEntry => {
    const { deduplicationId: id, body: raw, sentAt } = received;
    return { position: here, message: { id, type: '', key: group, raw, sentAt, ...here }, problem };
  };
  switch (signal.kind) {
    case 'nudge':
      return { position: here, wakesRouter: signal.wakesRouter };
    case 'wake': {
      const routed = { type: '', forwardTo: signal.endpoint, group, body: () => undefined, firstTry: false };
      return { position: here, routed, wake: signal.chain };
    }
    case 'inquiry': {
      const { about, raw } = signal;
      if (toSqsId(about.key) !== group) return { position: here };
      const inquiry = { sentAt: received.sentAt, ...withStops(currentGeneration(table).rules, about, raw) };
      const { type, forwardTo } = inquiry;
      const routed = { type, forwardTo, group, body: lazyBody(raw ?? ''), firstTry: false };
      return { position: here, inquiry, routed: hasCurrentProtocol(table) ? routed : undefined };
    }
    case 'query': {
      const query = { ...signal.query, sentAt: received.sentAt };
      const isAwaited = patienceLeftMs(query, received.firstReceivedAt, ports.clock.wall()) > 0;
      if (!isAwaited || toSqsId(query.key) !== group) return { position: here };
      const routed = { type: query.type, group, body: lazyBody(query.raw), firstTry: !resent };
      const problem = whyUnanswerable(currentGeneration(table).rules, query.type, routed.body);
      return problem ? { position: here, query, problem } : { position: here, query, routed };
    }
    case 'forward':
      try {
        return toDecodedEntry(group, {
          ...(await readPayload(ports, STORED_MESSAGE, signal.payload)),
          ...here,
          resent,
        });
      } catch (error) {
        if (!(error instanceof MissingPayload)) throw error;
        return refuse(error.message);
      }
    case 'timer': {
      const problem = signal.set && whyUnstorable(signal.set, group);
      if (problem) return refuse(problem);
      return {
        position: here,
        timerOrder: { ...signal, group, sequence: here.sequence, sentAt: received.sentAt, resent },
      };
    }
    case 'due': {
      const fired = await readTimer(ports, { group, slot: signal.slot });
      if (!fired || fired.value.status === 'cancelled') return { position: here };
      const message = { ...fired.value.command, ...here, sentAt: received.sentAt, protocol: table.protocol, resent };
      if (fired.value.status !== 'cancelling')
        return { ...toDecodedEntry(group, withFallbackRoute(table, message)), fired };
      if (!message.tick) return { position: here, cancelling: fired };
      const cancel = withFallbackRoute(table, { ...message, tick: { ...message.tick, instead: 'cancel' } });
      return { ...toDecodedEntry(group, cancel), cancelling: fired };
    }
    case 'recall': {
      const recalled = await readParked(ports, { group, chain: signal.chain, ...positionOf(signal) });
      if (recalled?.value.status !== 'retrying' || recalled.value.isDiscarded) return { position: here };
      // An earlier retry's signal can come again after later messages of its key, and a node drops what is sent in its place.
      if (recalled.value.round !== (signal.round ?? recalled.value.round)) return { position: here };
      const message = withParkedTime(await messageOf(ports, recalled.value), recalled.value, ports.clock.wall());
      // A router of the first release parks the signals of timers and queries as messages with no type.
      const parked = message.type === '' ? SIGNAL.tryDecode(message.raw) : undefined;
      if (parked?.kind === 'timer' || parked?.kind === 'due' || parked?.kind === 'query') {
        const original = { ...received, body: message.raw, sentAt: message.sentAt };
        return { ...(await decodeSignal(ports, table, original, parked, resent)), recalled };
      }
      const forwardTo = await destinationOfRecalled(ports, currentGeneration(table).rules, message);
      // The message still names the endpoint that is gone, by which a node knows that it has been redirected.
      const entry = toDecodedEntry(group, {
        ...message,
        ...here,
        recalled: true,
        forwardTo: forwardTo && message.forwardTo,
      });
      const routed = entry.routed && {
        ...entry.routed,
        forwardTo,
        subscription: lastHeirOf(table, message.type, message.subscription),
      };
      return { ...entry, routed, recalled };
    }
  }
}

async function destinationOfRecalled(ports: Ports, rules: Rules, message: Message): Promise<string | undefined> {
  const { forwardTo } = message;
  if (!forwardTo || hasEndpoint(rules, forwardTo)) return forwardTo;
  return inPlaceOfGone(forwardTo, message, rules, await readRedirects(ports));
}

/**
 * The inquiry with the endpoints that it is to go through. Without its request's body, those are all that the type's routes name:
 * at any one of them it could overtake the request, or miss the aggregate that has run it.
 */
function withStops(rules: Rules, inquiry: Inquiry, raw: string | undefined): Inquiry {
  const { type, forwardTo, alsoAt = [] } = inquiry;
  if (raw !== undefined) return inquiry;
  const routes = routesFor(rules.routes, type);
  const routed = forwardTo ? [forwardTo] : routes.map(({ to }) => to);
  const [first, ...others] = [...new Set([...routed, ...alsoAt])].filter((name) => Object.hasOwn(rules.lanes, name));
  // Where the type alone decides, the inquiry is routed by that, and so waits at a fence as its request does.
  const isByType = !forwardTo && routes[0]?.when === undefined && first === routed[0];
  return { ...inquiry, forwardTo: isByType ? undefined : (first ?? forwardTo), alsoAt: others };
}

/**
 * An aggregate must learn that an operator has discarded its tick or cancelled its timer, also where the tick's type has
 * no route to a node, or a wrong one. No handler runs for that, so any endpoint with that aggregate will do.
 */
function withFallbackRoute(table: RoutingTable, message: Message): Message {
  const { rules } = currentGeneration(table);
  const { instead, endpoint: setBy, aggregate, isOwn } = message.tick ?? {};
  const hasLanes = (name: string) => Object.hasOwn(rules.lanes, name);
  if (!instead || !setBy) return message;
  const storeAt = (name: string) => own(table.stores ?? {}, name);
  const store = { name: aggregate, isOwn: isOwn ?? storeAt(setBy)?.isOwn };
  const hasIt = (name: string) => mayBeSameStore(storeAt(name), store);
  const routed = endpointsFor(rules, message, lazyBody(message.raw))?.find(hasLanes);
  const endpoint = hasLanes(setBy) && hasIt(setBy) ? setBy : Object.keys(rules.lanes).find(hasIt);
  if (!endpoint) return routed === undefined && hasLanes(setBy) ? { ...message, forwardTo: setBy } : message;
  // With no name to go by, the endpoint that has set it is the surer one for as long as it has nodes.
  const isSurer = endpoint === setBy && isUnnamed(store) && own(table.abilities, endpoint) !== undefined;
  const fallsBack = routed !== endpoint && (routed === undefined || !hasIt(routed) || isSurer);
  return fallsBack ? { ...message, forwardTo: endpoint } : message;
}
