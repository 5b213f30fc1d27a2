// What one seed does: a tree of handlers that one command sets going, and what happens between its copies.
import { HOUR_MS, MINUTE_MS } from '../faults/kit';
import { Random } from '../model/random';
import { range } from '../stories/kit';

export const ENDPOINTS = ['a', 'b', 'c', 'd', 'e'];
export const EVENTS = ['Placed', 'Paid', 'Shipped'];
const STORES = ['none', 'none', 'built-in', 'built-in', 'own'];
/** Two forwards of one handler make a fork, and all that it publishes to subscribe to one event. */
const EDGES = ['forward', 'forward', 'forward', 'forward', 'send', 'publish', 'publish', 'publish', 'delay'];

export function planOf(seed) {
  const random = new Random(seed);
  const handlers = range(random.int(2, ENDPOINTS.length)).map((at) => ({
    parent: at === 0 ? undefined : random.int(Math.max(0, at - 2), at - 1),
    edge: at === 0 ? undefined : random.pick(EDGES),
    store: random.pick(STORES),
    credits: random.pick([0, 1, 1, 2]),
  }));
  const anyHandler = () => random.int(0, handlers.length - 1);
  const deploy = (kinds) => ({
    kind: random.pick(kinds),
    at: anyHandler(),
    store: random.pick([undefined, ...STORES]),
    togglesBystander: random.chance(0.5),
    overlaps: random.chance(0.3),
  });
  const crash = () => ({
    at: anyHandler(),
    before: random.pick(['send', 'delete']),
    store: random.pick([undefined, ...STORES]),
    deploy: random.chance(0.4) ? deploy(['gateway', 'move']) : undefined,
  });
  return {
    handlers,
    gatewayStore: random.pick(STORES),
    brokenAt: random.chance(0.5) ? anyHandler() : undefined,
    /** The last copy is sent once nothing is broken. All are sent within the window of ids. */
    copies: range(random.int(2, 4)).map(() => ({
      crash: random.chance(0.5) ? crash() : undefined,
      isDelayed: random.chance(0.15),
      deploy: random.chance(0.8) ? deploy(['aggregate', 'aggregate', 'gateway', 'move', 'move']) : undefined,
      isCrowded: random.chance(0.3),
      discards: random.chance(0.3),
      waitMs: random.pick([6 * MINUTE_MS, 2 * HOUR_MS]),
    })),
    /** The gateway's credit then takes the place of the first handler's, and an operator settles what that leaves in doubt. */
    gatewayCredits: random.chance(0.4),
    /** At the end these go through the tree under one id, from one client or from one each. One may fail, and is then discarded before the last has come so far. */
    events: {
      isOneClient: random.chance(0.6),
      failure: random.chance(0.7)
        ? { type: random.pick(EVENTS.slice(0, -1)), at: random.int(1, handlers.length - 1) }
        : undefined,
    },
  };
}
