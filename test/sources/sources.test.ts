import { readEntry } from '../../lib/protocol/entry';
import { parsePath } from '../../lib/protocol/source';
import { convert } from '../../lib/sources/convert';
import { sourceFeeder } from '../../lib/sources/feeder';
import { retry } from '../../lib/admin/retry';
import { LOGGING, OPERATOR, range, story, text } from '../stories/kit';

const settingsOf = (more = {}) => ({ name: 'Test', entryQueueUrl: '', isFromTopic: false, key: 'order', ...more });
const messageOf = (body, more = {}) => ({
  ...{ messageId: 'sqs-id', attributes: {}, ...more },
  body: typeof body === 'string' ? body : JSON.stringify(body),
});
const enveloped = (Message, MessageAttributes = {}) => ({
  TopicArn: 'arn',
  MessageId: 'sns-id',
  Message,
  MessageAttributes,
});
const record = (key, sequencer) => ({
  eventSource: 'aws:s3',
  eventName: 'ObjectCreated:Put',
  s3: { object: { key, sequencer } },
});

/** What a router reads from the entry queue. */
function arrivals(settings, body, more = {}) {
  return convert(settingsOf(settings), messageOf(body, more)).map((sent) => {
    const { message } = readEntry({ ...sent, sequence: '1', sentAt: 0 }, 'events');
    return { ...message, problem: message.attributes['laneway-problem']?.value };
  });
}

describe("a source's message", () => {
  it.each([
    [
      'of EventBridge',
      { key: '$.detail.items[0]["app.id"]' },
      { id: 'e1', 'detail-type': 'Paid', detail: { items: [{ 'app.id': 'é 1' }] } },
      { type: 'Paid', key: 'é 1', id: 'e1' },
    ],
    ['of a queue', {}, { id: 'not an event', type: 'Work', order: 7 }, { type: 'Work', key: '7', id: 'sqs-id' }],
    ['of a source with a type', { type: 'Scan' }, { order: 7 }, { type: 'Scan', key: '7', id: 'sqs-id/Scan' }],
    [
      'with a long number',
      { id: 'n', type: 'Work' },
      '\ufeff{"order":9007199254740993,"n":0}',
      { key: '9007199254740993', id: '0' },
    ],
    [
      'of a topic',
      { isFromTopic: true, key: { attribute: 'order' } },
      enveloped('plain', { type: { Type: 'String', Value: 'Work' }, order: { Type: 'Number', Value: '5' } }),
      { type: 'Work', key: '5', id: 'sns-id', raw: 'plain', attributes: { order: { type: 'Number' } } },
    ],
  ])('%s has its key, id and type', (_, settings, body, expected) => {
    expect(arrivals(settings, body)).toMatchObject([{ ...expected, problem: undefined }]);
  });

  it('of S3 is a command for each record, under the real name of its object, with an id that a repeat shares', () => {
    const Records = [record('a+b%2B%C3%A9.txt', '01'), record('c', '01'), record('c', '02'), record('c', '01')];
    const commands = arrivals({ key: 's3.object.key', isFromTopic: true }, enveloped(JSON.stringify({ Records })));
    expect(commands.map(({ key }) => key)).toEqual(['a b+é.txt', 'c', 'c', 'c']);
    expect(commands.map(({ id }) => commands.findIndex((one) => one.id === id))).toEqual([0, 1, 2, 1]);
    expect(arrivals({}, { Service: 'Amazon S3', Event: 's3:TestEvent' })).toEqual([]);
  });

  it.each([
    [/no key .* in order;/, {}, { type: 'Work', order: { id: 1 } }],
    [/no key/, {}, { type: 'Work', order: 1.5 }],
    [/not JSON/, {}, 'plain'],
    [/no id .* in the attribute n;/, { id: { attribute: 'n' } }, { type: 'Work', order: 1 }],
    [/no type/, {}, { order: 1 }],
    [/key is 5000 bytes/, {}, { type: 'Work', order: 'k'.repeat(5000) }],
    [/raw delivery/, {}, enveloped('{"type":"Work","order":1}')],
  ])('is marked for parking, whole, with %s', (problem, settings, body) => {
    expect(arrivals(settings, body)).toMatchObject([
      { problem: expect.stringMatching(problem), raw: messageOf(body).body },
    ]);
  });

  it("cannot pass for one of Laneway's signals", () => {
    const attributes = { laneway: text('{"v":1,"signal":true}') };
    const body = { v: 1, kind: 'nudge', order: 1 };
    expect(arrivals({ type: 'Work' }, body, { attributes })).toMatchObject([{ type: 'Work', key: '1' }]);
  });
});

it.each(['', 'a..b', 'a.', 'a[x]', ' a', 'a[*]', '$.'])('"%s" is no path', (path) => {
  expect(parsePath(path)).toBeUndefined();
});

describe("a source's function", () => {
  async function feeding() {
    const world = await story([LOGGING]);
    const feed = sourceFeeder(world.ports, settingsOf({ type: 'Work', entryQueueUrl: world.deployment.entryQueueUrl }));
    return { world, feed: (messages) => world.run(feed(messages)) };
  }
  const numbered = (n, more = {}) => messageOf({ order: 'k', n }, { messageId: `m${n}`, ...more });

  it("keeps a batch's order, has a late repeat applied once, and has what lacks a key parked for good", async () => {
    const { world, feed } = await feeding();
    expect(await feed([...range(9).map((n) => numbered(n)), messageOf({})])).toEqual([]);
    await world.advance(400_000);
    await feed([numbered(3)]);
    await world.run(retry(world.ports, OPERATOR, {}));
    await world.untilIdle();
    expect(world.inspect.state('log', 'k')).toEqual(range(9));
    expect(world.calls).toHaveLength(9);
    expect(world.inspect.parked()).toMatchObject([{ error: expect.stringMatching(/source Test .* no key/) }]);
  });

  it('has a message that SQS refuses parked, and returns those of its key that it has held back', async () => {
    const { world, feed } = await feeding();
    const messages = [numbered(0, { attributes: { note: text('\u0001') } }), numbered(1)];
    expect(await feed(messages)).toEqual([messages[1]]);
    await world.untilIdle();
    expect(world.inspect.parked()).toMatchObject([{ message: { raw: messages[0].body } }]);
  });
});
