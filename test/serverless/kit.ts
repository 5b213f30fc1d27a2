// These stories run everything in the model of Lambda, with its cold starts, its slow mapping and its share of a core.
import { enqueue } from '../faults/kit';
import { startWorld } from '../model/world';

export const MINUTE = 60_000;

/**
 * A deployed context whose endpoints each have `LambdaNodes`. A command goes to the endpoint that its type is named
 * after. `nodes` has each endpoint's options, or null for an endpoint that runs in containers.
 */
export async function deployed({ nodes = { a: {} }, config = {}, stack = {}, lanes = undefined, ...options } = {}) {
  const names = Object.keys(nodes);
  const reports = [];
  const sleepReports = [];
  const world = await startWorld({
    latencyMs: 8,
    config: {
      name: 'shop',
      endpoints: Object.fromEntries(names.map((name) => [name, { lanes }])),
      routes: names.map((name) => ({ type: `${name}*`, to: name })),
      ...config,
    },
    stack: {
      onReport: (report) => reports.push(report),
      onSleepReport: (report) => sleepReports.push(report),
      ...stack,
    },
    ...options,
  });
  const { lambda } = world.stack;
  lambda.onError = (error) =>
    world.time.after(0, () => {
      throw error;
    });
  for (const endpoint of names.filter((name) => nodes[name])) {
    const { minCount, maxCount, ...node } = nodes[endpoint];
    const handlers = { [endpoint]: () => {}, ...node.handlers };
    await world.run(world.stack.deployNodes({ endpoint, minCount, maxCount, node: () => ({ ...node, handlers }) }));
  }
  const scale = () => world.inspect.table?.scale;
  const running = (name) => lambda.functions.get(name)?.concurrency ?? 0;
  const isAsleep = () => scale()?.mode === 'asleep' && [...lambda.functions.keys()].every((name) => !running(name));
  return Object.assign(world, {
    ...{ lambda, reports, sleepReports, scale, running, isAsleep },
    /** The nodes of an endpoint that run. */
    nodesOf: (endpoint) => world.nodes.filter((node) => node.alive && node.endpoint === endpoint),
    untilAsleep: (withinMs = 3 * MINUTE) => world.until(isAsleep, withinMs),
    decisions: () => world.logs.filter(({ message }) => message === 'decided').map(({ fields }) => fields.what),
    /** Sends as a plain SQS client does, and resolves with the time until the handler is called. */
    timeCommand(type, key = 'k', withinMs = 3 * MINUTE) {
      const id = world.ports.newId();
      enqueue(world, type, key, {}, id);
      const from = world.calls.length;
      return world.until(() => world.calls.slice(from).some((call) => call.id === id), withinMs);
    },
  });
}

/** Sends commands at random moments, at a mean rate, until the function returned is called. */
export function stream(world, perSecond, send) {
  let [isRunning, count] = [true, 0];
  const next = () => {
    if (!isRunning) return;
    send(count++);
    world.time.after((-1000 * Math.log(1 - world.random.next())) / perSecond, next);
  };
  next();
  return () => (isRunning = false);
}
