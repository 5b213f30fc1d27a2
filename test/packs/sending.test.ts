import { sendAll } from '../../lib/admin/send';
import { isRemembered, PACKING_LAG_MS } from '../../lib/messaging/packing';
import { ServiceError } from '../../lib/platform/ports';
import { readEntry, signalMessage } from '../../lib/protocol/entry';
import { prepare } from '../../lib/protocol/outgoing';
import { pack, PACK_BYTES, packedBytes } from '../../lib/protocol/pack';
import { messageBytes } from '../../lib/protocol/message';
import { readPackingNotice } from '../../lib/routing/packing-notice-store';
import fc from 'fast-check';
import { Count, defaultWorld } from '../faults/kit';
import { expectExactState, keysOf, LOGGING, nothing, numbers, PLAIN, range, story } from '../stories/kit';
import { anyText, check, sqsText } from '../support/seeded';
import { burst, watchEntry, work, workWithId } from './kit';

const sum = (sizes) => sizes.reduce((total, size) => total + size, 0);

describe("a key's commands that wait at their sender", () => {
  it('go as packs, and are applied once each and in order', async () => {
    const world = await story([LOGGING]);
    const sizes = watchEntry(world);
    await burst(world, 1500, workWithId);
    await world.untilIdle();
    expectExactState(world, [['k', 1500]]);
    expect(sum(sizes)).toBe(1500);
    expect(sizes.length).toBeLessThan(8);
  });

  it('each keep their id, type, attributes, trace header, text and result', async () => {
    const seen = [];
    const tell = ({ id, type, raw, attributes, traceHeader }) => seen.push({ id, type, raw, attributes, traceHeader });
    const world = await story([{ aggregate: { name: 'log' }, handlers: { Even: tell, Odd: tell } }]);
    const sizes = watchEntry(world);
    const sent = range(20).map((n) => ({
      id: `ïd ${n}`,
      type: n % 2 ? 'Odd' : 'Even',
      raw: `{ "n": ${n}0000000000000000000001, "text": "\\"\u{1f600}" }`,
      attributes: { bytes: Buffer.from([n]), text: `t${n}` },
      traceHeader: `Root=1-5759e988-${String(n).padStart(24, '0')}`,
    }));
    const answers = await burst(world, 20, (client, n) => {
      const { type, ...options } = sent[n];
      return client.request(type, 'a kéy', undefined, options);
    });
    expect(Math.max(...sizes)).toBeGreaterThan(15);
    expect(seen).toEqual(sent.map((one) => ({ ...one, attributes: { ...one.attributes, type: one.type } })));
    expect(answers).toEqual(sent.map(({ id }, n) => ({ id, status: 'handled', value: n + 1 })));
  });

  it('leave a lone command plain, and read nothing for it', async () => {
    const world = await story([LOGGING]);
    const queue = world.queue(world.deployment.entryQueueUrl);
    const accepted = [];
    queue.onAccept = ({ message }) => accepted.push(message);
    await world.send('Work', 'k', { n: 0 }, { id: 'only' });
    expect(accepted).toMatchObject([{ body: '{"n":0}', deduplicationId: 'only' }]);
    expect(world.meter.total({ process: 'test', target: 'packing' }).requests).toBe(0);
  });

  it('keep their order with a delayed command, a query and a large command among them', async () => {
    const world = await story([{ ...LOGGING, queries: { Length: (_query, ctx) => ctx.state.length } }]);
    const answers = await burst(world, 40, (client, n) => {
      if (n === 10) void client.send('Work', 'k', { n: 40 }, { afterMs: 5000 });
      const asked = n === 20 && client.query('Length', 'k', {});
      const sent = client.send('Work', 'k', { n, bulk: n === 30 ? 'x'.repeat(900_000) : '' });
      return asked || sent;
    });
    await world.advance(6000);
    expect(answers[20]).toMatchObject({ value: 20 });
    expectExactState(world, [['k', 41]]);
  });

  it('all fail with their pack, and those behind it are not sent', async () => {
    const world = await story([LOGGING]);
    await burst(world, 5, work);
    const client = await world.startClient('sender');
    await world.run(Promise.all(range(5).map((n) => client.send('Work', 'other', { n }))));
    const { queues } = client.process.ports;
    queues.send = () => Promise.reject(new ServiceError('SQS', 'AccessDenied', false, 'refused'));
    const outcomes = await world.run(Promise.allSettled(range(600, 5).map((n) => work(client, n))));
    expect(outcomes.map(({ reason }) => reason.name)).toEqual([
      ...Array(500).fill('ServiceError'),
      ...Array(100).fill('NotSent'),
    ]);
  });

  it('are packed by `send --file` too', async () => {
    const world = await story([LOGGING]);
    const sizes = watchEntry(world);
    async function* lines() {
      for (const n of range(300))
        yield [n + 1, prepare({ type: 'Work', key: 'k', id: `${n}`, body: { n } }, 'command')];
    }
    expect(await world.run(sendAll(world.ports, lines()))).toEqual({ sent: 300 });
    await world.untilIdle();
    expectExactState(world, [['k', 300]]);
    expect(sizes.length).toBeLessThan(5);
  });

  it("are packed across a node's keys where handlers send them", async () => {
    const Pay = (_command, ctx) => ctx.send('Count', 'shop');
    const world = await defaultWorld([{ aggregate: { name: 'till' }, handlers: { Pay, Count } }]);
    await burst(world, 300, (client, n) => client.send('Pay', keysOf(300)[n]));
    expect(await world.untilIdle()).toBeLessThan(1000);
    expect(world.inspect.state('till', 'shop')).toBe(300);
  });

  it('are not packed while a node of the first release may get them', async () => {
    const world = await story([], { isUpgraded: true });
    const sizes = watchEntry(world);
    await burst(world, 20, work);
    expect([world.inspect.table.protocol, sizes]).toEqual([undefined, Array(20).fill(1)]);
  });
});

describe('a repeat within five minutes', () => {
  it.each([
    ['an aggregate', LOGGING],
    ['no aggregate', PLAIN],
  ])('is not run on an endpoint with %s, whether it or the first copy was one of many', async (_, node) => {
    const world = await story([node]);
    await world.send('Work', 'k', { n: 0 }, { id: 'id-0' });
    await burst(world, 30, workWithId);
    await burst(world, 40, workWithId, 10);
    await world.send('Work', 'k', { n: 45 }, { id: 'id-45' });
    await world.untilIdle();
    expect(numbers(world.calls)).toEqual(range(50));
  });

  it('is not run on an endpoint with no aggregate that an aggregate forwards it to, and is answered', async () => {
    const forwarding = { ...LOGGING, handlers: { Work: (_command, ctx) => ctx.forward('b') } };
    const world = await story([forwarding, { endpoint: 'b', handlers: { Work: ({ body }) => body.n } }]);
    const ask = (client, n) => client.request('Work', 'k', { n }, { id: `id-${n}` });
    await burst(world, 10, ask);
    const answers = await burst(world, 10, ask, 5);
    await world.untilIdle();
    expect(numbers(world.calls.filter(({ endpoint }) => endpoint === 'b'))).toEqual(range(15));
    expect(answers.map(({ value }) => value)).toEqual(range(10, 5));
  });

  it('is not run under the id that a request came back with, on an endpoint with no aggregate', async () => {
    const world = await story([PLAIN]);
    const answers = await burst(world, 20, (client, n) => client.request('Work', 'k', { n }, { timeoutMs: 0 }));
    await world.request('Work', 'k', { n: 10 }, { id: answers[10].id });
    expect(numbers(world.calls)).toEqual(range(20));
  });

  it('cannot come of a send whose id the client made up, so those are packed for any endpoint', async () => {
    const world = await story([PLAIN]);
    const sizes = watchEntry(world);
    await burst(world, 200, work);
    await world.untilIdle();
    expect(numbers(world.calls)).toEqual(range(200));
    expect(sizes.length).toBeLessThan(5);
  });

  it('is left to SQS again once the type has moved to an endpoint with no aggregate', async () => {
    const world = await story([LOGGING, { ...PLAIN, endpoint: 'b' }]);
    await burst(world, 20, workWithId);
    await world.deploy({ ...world.deployment.config, routes: [{ type: '*', to: 'b' }] });
    await world.advance(PACKING_LAG_MS + 1000);
    const sizes = watchEntry(world);
    await burst(world, 20, workWithId, 20);
    expect(sizes).toEqual(Array(20).fill(1));
  });
});

describe('the packing notice', () => {
  it('lets a type be packed only if everything that can get it has an aggregate', async () => {
    const routes = [
      { type: 'Order*', to: 'a' },
      { type: 'Mixed', when: { kind: ['mail'] }, to: 'b' },
      { type: 'Mixed', to: 'a' },
      { type: 'Print', to: 'out' },
      { type: 'Nobody', to: 'c' },
    ];
    const subscriptions = { Kept: ['a'], 'Shared*': ['a'], SharedWide: ['b'] };
    const endpoints = { a: {}, b: {}, c: {}, out: { external: true } };
    const world = await story([LOGGING, { ...PLAIN, endpoint: 'b' }], { config: { endpoints, routes, subscriptions } });
    const { value: notice } = await world.run(readPackingNotice(world.ports));
    const remembered = (kind, types) => types.filter((type) => isRemembered(notice, kind, type));
    expect(remembered('command', ['Order', 'OrderPlaced', 'Mixed', 'Print', 'Nobody', 'Kept', 'Unknown'])).toEqual([
      ...['Order', 'OrderPlaced', 'Kept'],
    ]);
    expect(remembered('event', ['Kept', 'SharedOne', 'SharedWide', 'Unheard'])).toEqual([
      'Kept',
      'SharedOne',
      'Unheard',
    ]);
  });
});

describe('events', () => {
  const config = { routes: [{ type: 'Start', to: 'b' }], subscriptions: { Work: ['a'] } };
  const publish = (client, n) => client.publish('Work', 'k', { n }, { id: `id-${n}` });

  it('are packed by clients and by handlers while only the context gets them', async () => {
    const Start = (_command, ctx) => range(200, 200).forEach((n) => ctx.publish('Work', { n }));
    const world = await story([LOGGING, { endpoint: 'b', handlers: { Start } }], { config });
    const sizes = watchEntry(world);
    await burst(world, 200, publish);
    await world.send('Start', 'k');
    await world.untilIdle();
    expectExactState(world, [['k', 400]]);
    expect(sizes.length).toBeLessThan(12);
  });

  it('reach an outside subscriber singly and unchanged, also one that subscribes later', async () => {
    const world = await story([LOGGING, { endpoint: 'b', handlers: { Start: nothing } }], { config });
    await burst(world, 20, publish);
    const outside = world.createQueue('outside.fifo');
    world.topic(world.deployment.eventsTopicArn).subscribe(outside, { raw: true });
    await world.advance(PACKING_LAG_MS + 1);
    await burst(world, 20, publish, 20);
    await world.advance(1000);
    expect(outside.peek().map(({ message }) => message.body)).toEqual(range(20, 20).map((n) => `{"n":${n}}`));
    expectExactState(world, [['k', 40]]);
  });
});

describe('a pack', () => {
  const queued = (message) => ({ ...message, sequence: '7', sentAt: 1 });

  it('is read as its messages would have been alone, and is no larger than was allowed for', () => {
    const draft = fc.record({
      type: sqsText,
      id: anyText({ minLength: 1 }),
      raw: sqsText,
      attributes: fc.record({ note: sqsText }),
    });
    check(
      fc.property(fc.array(draft, { minLength: 2, maxLength: 5 }), anyText({ minLength: 1 }), (drafts, key) => {
        const [first, ...others] = drafts.map((one) => prepare({ ...one, key }, 'command'));
        const packed = pack(first, others);
        const alone = [first, ...others].map((one) => readEntry(queued(one), 'arn').message);
        expect(readEntry(queued(packed), 'arn').opened.map(({ message }) => message)).toEqual(
          alone.map((message, index) => ({ ...message, index: index || undefined })),
        );
        const frame = 262_144 - PACK_BYTES;
        expect(messageBytes(packed)).toBeLessThanOrEqual(sum([first, ...others].map(packedBytes)) + frame);
      }),
    );
  });

  it.each([
    ['nothing in it', []],
    ['a body that SQS refuses', [{ body: '\u0000', deduplicationId: '1', attributes: {} }]],
    ['too many messages', Array(501).fill({ body: '{}', deduplicationId: '1', attributes: {} })],
  ])('with %s is an ordinary message with no type', (_, messages) => {
    const entry = readEntry(queued(signalMessage({ kind: 'pack', messages }, 'k', '1')), 'arn');
    expect(entry).toMatchObject({ kind: 'message', message: { type: '' } });
  });
});
