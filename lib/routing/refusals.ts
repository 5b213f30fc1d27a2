import { closest } from 'fastest-levenshtein';
import { suggest } from '../config/suggest';
import type { RequestRefusal } from '../protocol/refusal';

/** One more than `suggest` lists, so that it can tell that there are others. */
const NAMES_KEPT = 13;

/** The few names that `suggest` needs. Refusals are stored in the routing table, which has no room for thousands. */
export function shortlist(name: string, known: readonly string[]): string[] {
  if (known.length <= NAMES_KEPT) return [...known];
  return [...new Set([...known.slice(0, NAMES_KEPT), closest(name.slice(0, 100), known)])];
}

/** A refusal in words that suit any interface, so they name no flag or command. */
export type RefusalWords = readonly [cause: string, wayOut?: string];

export const toSentence = ([cause, wayOut]: RefusalWords): string => (wayOut ? `${cause}; ${wayOut}` : cause);

export function wordRequestRefusal(refusal: RequestRefusal): RefusalWords {
  switch (refusal.code) {
    case 'unknown-endpoint':
      return [`"${refusal.endpoint}" is not an endpoint`, suggest(refusal.endpoint, refusal.known)];
    case 'external-endpoint':
      return [`${refusal.endpoint} is an external queue, with no lanes or nodes`];
    case 'too-many-changes':
      return [`${refusal.draining} earlier changes are still draining`, 'try again when one has'];
    case 'table-full':
      return ['the routing table is full', 'try again when earlier changes have drained'];
    case 'unknown-request':
      return ['the routers do not know this request', 'deploy the release that this command comes from'];
    case 'malformed-request':
      return [`the request is malformed: ${refusal.error}`];
    case 'type-is-pattern':
      return [`"${refusal.type}" is a pattern that no route in force has`, 'name each type to move'];
    case 'moved-within':
      return [`a part of ${refusal.moved} has been moved by itself`, `move that back first, or put it in the config`];
    case 'unknown-type':
      return [`no route or subscription has the type "${refusal.type}"`, suggest(refusal.type, refusal.known)];
    case 'wrong-source':
      return [`${refusal.type} does not go to ${refusal.from}`, `it goes to ${refusal.sources.join(', ')}`];
    case 'several-sources':
      return [`${refusal.type} goes to ${refusal.sources.join(' and ')}`, 'choose one as the source'];
    case 'already-subscribed':
      return [
        `${refusal.to} subscribes to ${refusal.type} already`,
        `to end ${refusal.from}'s subscription, change the config`,
      ];
    case 'external-move':
      return [
        `${refusal.endpoint} is an external queue, which cannot take part in an ordered move`,
        'ask for an unordered move',
      ];
    case 'no-live-node':
      return [`${refusal.endpoint} has no live node`, `start one that handles ${refusal.type}`];
    case 'missing-handler':
      return [
        `${refusal.type} has no handler on ${refusal.nodes.join(', ')}`,
        `deploy it to every node of ${refusal.endpoint} first`,
      ];
    case 'state-left-behind': {
      const { type, from, to, aggregate } = refusal;
      return [
        `${from} keeps the aggregate "${aggregate}" and ${to} does not, so the state would not follow ${type}`,
        `give ${to}'s nodes that aggregate, or allow a split`,
      ];
    }
    case 'splits-aggregate': {
      const { type, from, aggregate, staying } = refusal;
      return [
        `this would split the aggregate "${aggregate}": ${staying.join(', ')} would stay on ${from}, and could overtake ${type}`,
        'move them too, or allow a split',
      ];
    }
    case 'too-few-keys':
      return ['spreading takes two or more different keys'];
    case 'too-many-placed-keys':
      return [`at most ${refusal.limit} keys can be pinned or spread`, 'unpin or unspread some'];
    case 'spread-and-pinned':
      return [`${refusal.keys.join(' and ')} cannot be both spread and pinned to one node`];
    case 'no-free-lane':
      return [
        `${refusal.endpoint} has no lane free for ${refusal.keys.join(', ')}`,
        'give it more lanes in the config',
      ];
    case 'unknown-node':
      return [`no live node is named "${refusal.node}"`, suggest(refusal.node, refusal.known)];
    case 'unhandled-type':
      return [
        `no live node there handles the type "${refusal.type}"`,
        refusal.known.length > 0 ? suggest(refusal.type, refusal.known) : undefined,
      ];
    case 'too-many-park-orders':
      return [
        `${refusal.limit} orders to park are in force`,
        'park a whole endpoint, which replaces its narrower orders, or wait for some to end',
      ];
    case 'last-node':
      return [
        `no other node of ${refusal.endpoint} could take ${refusal.node}'s lanes`,
        'start one, or pause the endpoint',
      ];
  }
}
