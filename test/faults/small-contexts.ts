// Contexts whose endpoints are named by a letter, and have one lane each.
import { discard } from '../../lib/admin/discard';
import { retry } from '../../lib/admin/retry';
import { OPERATOR } from '../stories/kit';
import { Count, defaultWorld, MINUTE_MS, skip } from './kit';

export const configOf = (names, types, more = {}) => ({
  name: 'faults',
  endpoints: Object.fromEntries([...names].map((name) => [name, { lanes: 1 }])),
  routes: Object.entries(types).map(([type, to]) => ({ type, to })),
  ...more,
});
export const counter = (endpoint, name, type = 'Count') => ({
  endpoint,
  aggregate: { name },
  handlers: { [type]: Count },
});
export const credit = (_command, ctx) => ctx.send('Count', 'k');
export const sender = (endpoint, type) => ({ endpoint, handlers: { [type]: credit } });
export const idle = (endpoint, type) => ({ endpoint, handlers: { [type]() {} } });
export const forwarder = (endpoint, targets, type = 'Pay') => ({
  endpoint,
  handlers: { [type]: (_command, ctx) => [...targets].forEach((to) => ctx.forward(to)) },
});
export const isSend = ({ service, operation }) => service === 'SQS' && /send/i.test(operation);
export const isDelete = ({ operation, service }) => service === 'SQS' && /delete/i.test(operation);
export const callsOf = (world, type) =>
  world.calls.filter((call) => call.type === type).map(({ endpoint }) => endpoint);
export const start = (nodes, config, options = {}) => defaultWorld(nodes, { config, recordCalls: true, ...options });
export const stateOf = (world, aggregate) => world.inspect.state(aggregate, 'k');
export const errorsOf = (world) => world.inspect.parked().map(({ error }) => error);
/** An aggregate's state, and the errors of what is parked. */
export const outcomeOf = (world, aggregate = 'shop') => [stateOf(world, aggregate), errorsOf(world)];
/** The same for a state that is a list of notes, which may have come in any order. */
export const notesOf = (world) => [stateOf(world, 'shop')?.toSorted(), errorsOf(world)];
export const untilFailed = (world) =>
  world.until(() => world.inspect.parked().some(({ status }) => status === 'failed'));
export const retryAll = (world) => world.run(retry(world.ports, OPERATOR, {}));
export const settle = async (world) => (await world.advance(2000), world.untilIdle());

/** An operator settles the possible copy that each of these endpoints has parked: it has been `applied`, or is `new`. */
export async function decide(world, verdicts, discardOptions = {}) {
  for (const [endpoint, verdict] of Object.entries(verdicts)) {
    const failed = world.inspect.parked().filter(({ chain, status }) => chain === endpoint && status === 'failed');
    expect(failed.map(({ error }) => error)).toEqual([expect.stringMatching(/^PossibleCopy/)]);
    const args = [world.ports, OPERATOR, { endpoint, status: 'failed' }];
    await world.run(verdict === 'new' ? retry(...args) : discard(...args, discardOptions));
    await settle(world);
  }
}

export async function deploy(world, ...configs) {
  for (const config of configs) {
    await world.deploy(config);
    await world.advance(20_000);
  }
}

/** The client publishes one event. A later call repeats it, once SQS has forgotten its id. */
export async function publish(world, { isRepeat = false } = {}) {
  if (isRepeat) await skip(world, 6 * MINUTE_MS);
  await world.publish('Paid', 'k', {}, { id: 'x' });
  await world.advance(10_000);
}
