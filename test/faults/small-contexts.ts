// Contexts whose endpoints are named by a letter, and have one lane each.
import { Count, defaultWorld } from './kit';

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
export const isDelete = ({ operation, service }) => service === 'SQS' && /delete/i.test(operation);
export const callsOf = (world, type) =>
  world.calls.filter((call) => call.type === type).map(({ endpoint }) => endpoint);
export const start = (nodes, config, options = {}) => defaultWorld(nodes, { config, recordCalls: true, ...options });
