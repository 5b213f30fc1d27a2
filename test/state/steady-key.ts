// One key with 200 bytes of state, which commits one command at a time. What it must remember of each depends on where that comes from.
import { configOf, start } from '../faults/small-contexts';

const KEY = '0b9c1c0e-1111-4222-8333-444455556666';
const PADDING = 'x'.repeat(180);
const BYSTANDERS = 'cdefghij';

const send = (ctx, n) => ctx.send('Count', KEY, { n });
const publish = (type) => (ctx, n) => ctx.publish(type, { n }, { key: KEY });

/** What the handlers at `a` and `b` do in turn. With none, the client sends to the key. */
export const SOURCES = {
  'A client': undefined,
  'A handler': send,
  'A handler, as events with two subscribers': publish('Two'),
  'A handler, as events with nine subscribers': publish('Nine'),
  'A handler that is one of two subscribers': publish('Relayed'),
};

/** The meter's totals for the key's state and for its pages of ids, over this many commits. */
export async function steadyKey(source, commits) {
  let count = 0;
  const Count = (_command, ctx) => void (ctx.state = { count: ++count, PADDING });
  const Go = ({ body }, ctx) => void SOURCES[source](ctx, body.n);
  const nodes = [
    { endpoint: 'z', aggregate: { name: 'account' }, handlers: { Count, Two: Count, Nine: Count } },
    { endpoint: 'a', handlers: { GoA: Go, Relayed: ({ body }, ctx) => send(ctx, body.n) } },
    { endpoint: 'b', handlers: { GoB: Go, Two() {}, Relayed() {} } },
  ];
  const hasNine = source.includes('nine');
  if (hasNine) nodes.push(...[...BYSTANDERS].map((endpoint) => ({ endpoint, handlers: { Nine() {} } })));
  const subscriptions = hasNine ? { Nine: ['z', ...BYSTANDERS] } : { Two: ['z', 'b'], Relayed: ['a', 'b'] };
  const endpoints = nodes.map(({ endpoint }) => endpoint);
  const config = configOf(endpoints, { GoA: 'a', GoB: 'b', Count: 'z' }, { subscriptions });
  const world = await start(nodes, config, { recordCalls: false });
  for (let n = 0; n < commits; n++) {
    await (SOURCES[source] ? world.send(n % 2 ? 'GoA' : 'GoB', 'payer', { n }) : world.send('Count', KEY, { n }));
    await world.until(() => count > n);
    await world.advance(30);
  }
  await world.advance(5000);
  const [state, ids] = ['state#', 'ids#'].map((target) => world.meter.total({ target }));
  world.close();
  return { state, ids };
}
