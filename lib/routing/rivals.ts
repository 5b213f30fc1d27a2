// A subscription whose name has ended becomes a rival of those that may stand in its place. They look for an event under that name
// too, and leave an alias under it for a first copy that is still on its way.
import { sendingAt } from '../protocol/lateness';
import { LIMITS } from '../protocol/limits';
import type { Message } from '../protocol/message';
import { currentGeneration, type RoutingTable } from '../protocol/routing-table';
import { CLOCKS_APART_MS, HOUR_MS } from '../protocol/timing';
import { hasCurrentProtocol } from '../protocol/version';
import { subscriptionsTo, typeMatches } from './rules';
import { mayBeSameStore } from './same-store';
import { lastHeirOf, subscribers, type Ended } from './subscriptions';

/** What is sent straight to the entry queue is a command while its type has a route, and an event otherwise. */
const AS_COMMAND = '';

/** The message with the subscriptions that may have had an earlier copy in its own one's place. */
export function withRivals(table: RoutingTable, message: Message): Message {
  const { type, isDirect, subscription, alongside = [], sentAt, firstSentAt = sentAt } = message;
  // A router of the first release does not say who else has been given a copy.
  if (subscription === undefined || !(table.endedSubscriptions ?? isDirect) || !hasCurrentProtocol(message))
    return message;
  const current = subscriptionsTo(currentGeneration(table).rules, type);
  const earliestCopyAt = Math.min(sendingAt(message), firstSentAt) - LIMITS.idWindowHours * HOUR_MS;
  const recent = (table.endedSubscriptions ?? []).filter(
    ({ type: pattern, name, at = Infinity }) =>
      typeMatches(pattern, type) && !current.includes(name) && at > earliestCopyAt,
  );
  const peers = recent.filter((ended) => isPeer(table, ended, subscription, message)).map(({ name }) => name);
  const ended = recent.map(({ name }) => name).filter((name) => ![subscription, ...alongside, ...peers].includes(name));
  const ownLine = ended.filter((name) => lastHeirOf(table, type, name) === subscription);
  const rivals = new Set([...(isDirect ? [AS_COMMAND] : []), ...ownLine, ...ended]);
  return { ...message, rivals: rivals.size > 0 ? [...rivals].slice(0, LIMITS.rivals) : undefined };
}

/** Whether a subscription must apply a message although an ended one may have, since it does not stand in that one's place. */
function isPeer(table: RoutingTable, ended: Ended, subscription: string, { type, resent, sentAt }: Message): boolean {
  const { beside = [], heir, store, at = Infinity } = ended;
  // One that is no younger was given every copy that the ended one has had.
  const isYounger = (name: string) =>
    !beside.includes(name) ||
    table.addedSubscriptions?.some(
      (one) => typeMatches(one.type, type) && one.name === name && one.after.includes(ended.name),
    );
  // A router that died may have given this very copy to the ended one, which the next router therefore does not name.
  const mayBeHalfDelivered = resent === true && sentAt < at + CLOCKS_APART_MS;
  if (!isYounger(subscription) || (mayBeHalfDelivered && beside.includes(subscription))) return true;
  const current = subscribers(table, currentGeneration(table).rules, type);
  // One that has ended too is not among those, and may have continued it in between.
  const withItsStore = (current.some(({ name }) => name === subscription) ? current : [])
    .filter((one) => store && mayBeSameStore(one.store, store) && isYounger(one.name))
    .map(({ name }) => name);
  // Its aggregate shows who continues it. Where several have that, or none has, there is only the order of the lists to go by.
  if (withItsStore.length > 0 && !withItsStore.includes(subscription)) return true;
  return (
    mayBeHalfDelivered &&
    heir !== undefined &&
    heir !== subscription &&
    (withItsStore.length === 0 || withItsStore.includes(heir))
  );
}
