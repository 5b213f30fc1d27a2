// These stories leave every setting at its default, since a fault under default settings is one that users will meet.
import { Conflict } from '../../lib/state/aggregate';
import { startWorld } from '../model/world';
import { text } from '../stories/kit';

/** A world with these nodes placed. Every type goes to the endpoint `a`, unless the config says otherwise. */
export async function defaultWorld(nodes, { config = {}, ...options } = {}) {
  const world = await startWorld({
    latencyMs: [8, 12],
    recordCalls: false,
    config: { name: 'faults', endpoints: { a: {} }, routes: [{ type: '*', to: 'a' }], ...config },
    ...options,
  });
  for (const node of nodes) await world.startNode({ endpoint: 'a', ...node });
  if (nodes.length > 0) await world.untilPlaced();
  return world;
}

/** Puts a command in the entry queue at once, as a plain SQS client would. */
export function enqueue(world, type, key, body = {}, id = world.ports.newId()) {
  const message = { group: key, deduplicationId: id, body: JSON.stringify(body), attributes: { type: text(type) } };
  const [refusal] = world.queue(world.deployment.entryQueueUrl).send([message]);
  if (refusal) throw refusal;
}

/** Calls `task` with 0, 1, 2 and so on, until the function returned is called. */
export function every(world, ms, task) {
  let [running, count] = [true, 0];
  const tick = () => {
    if (!running) return;
    task(count++);
    world.time.after(ms, tick);
  };
  tick();
  return () => (running = false);
}

/** Times commands from the entry queue to their first call. One that has not been called counts at its age so far. */
export class Delays {
  #world;
  #waiting = new Map();
  #finished = [];
  #sent = 0;

  send(world, type, key) {
    this.#world = world;
    this.#waiting.set(this.#sent, world.now);
    enqueue(world, type, key, { n: this.#sent++ });
  }

  called = ({ body: { n } }) => {
    if (this.#waiting.has(n)) this.#finished.push(this.#world.now - this.#waiting.get(n));
    this.#waiting.delete(n);
  };

  percentileMs(share) {
    const ages = [...this.#waiting.values()].map((sentAt) => this.#world.now - sentAt);
    const sorted = [...this.#finished, ...ages].sort((a, b) => a - b);
    return sorted[Math.min(sorted.length - 1, Math.floor(share * sorted.length))];
  }
}

export const failedKeys = (world) =>
  world.inspect
    .parked()
    .filter(({ status }) => status === 'failed')
    .map(({ group }) => group);

export const warnings = (world) => world.logs.filter(({ level }) => level === 'warn').map(({ message }) => message);

export const MINUTE_MS = 60_000;
export const HOUR_MS = 60 * MINUTE_MS;

/** Lets a long time pass with every router and node frozen, which costs next to nothing to simulate. */
export async function skip(world, ms) {
  // Over weeks, the empty polls of the retry queue would be nearly all of the cost.
  const pollers = ms > 24 * HOUR_MS ? world.redrivePollers : [];
  const processes = [...world.routers, ...world.nodes, ...pollers];
  for (const process of processes) process.freeze();
  await world.advance(ms);
  for (const process of processes) process.thaw();
  await world.advance(8000);
}

/** A store of the user's own, in memory. */
export function ownStore() {
  const stored = new Map();
  return {
    stored,
    aggregate: {
      load: (key) => stored.get(key),
      save(key, { state, version, expectedVersion, bookkeeping }) {
        if ((stored.get(key)?.version ?? 0) !== expectedVersion) throw new Conflict();
        stored.set(key, { state, version, bookkeeping });
      },
    },
  };
}

export const Count = (_command, ctx) => (ctx.state = (ctx.state ?? 0) + 1);

/** Routes each type to the endpoint given for it, and any other to `a`. */
export function routing(types = {}) {
  const routes = Object.entries(types).map(([type, to]) => ({ type, to }));
  return { config: { endpoints: { a: {}, b: {}, c: {} }, routes: [...routes, { type: '*', to: 'a' }] } };
}
