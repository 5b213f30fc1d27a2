import { Readable } from 'node:stream';
import { patchQueue } from '../../lib/hosting/local/queue-patches';
import { controlTrafficFirst } from '../../lib/hosting/local/request-priority';
import { until } from '../support/local';

function queueOf(fifo, attributes) {
  const [messages, inflightMessages] = [[], new Map()];
  const queue = patchQueue({
    attributes,
    messages,
    inflightMessages,
    isFifo: () => fifo,
    enqueue: (message) => void messages.push(message),
    recordDeduplication() {},
    dequeueFifo: () => [],
    processTimers() {},
  });
  const send = (sentTimestamp, messageGroupId?, messageDeduplicationId?) =>
    queue.enqueue({ messageId: 'm', messageAttributes: {}, sentTimestamp, messageGroupId, messageDeduplicationId });
  return { send, messages, inflightMessages, times: () => messages.map(({ sentTimestamp }) => sentTimestamp) };
}

describe('a FIFO queue', () => {
  it('drops a repeat for five minutes, however many ids came between', () => {
    const { send, times } = queueOf(true, { DeduplicationScope: 'messageGroup' });
    send(299_000, 'a', 'id');
    for (let other = 0; other < 20_000; other++) send(400_000, 'a', `other-${other}`);
    send(598_999, 'a', 'id');
    send(599_000, 'a', 'id');
    expect(times().filter((time) => time !== 400_000)).toEqual([299_000, 599_000]);
  });

  it.each([
    ['messageGroup', [1, 2]],
    ['queue', [1]],
  ])('with the scope %s keeps %j of one id in two groups', (DeduplicationScope, kept) => {
    const { send, times } = queueOf(true, { DeduplicationScope });
    send(1, 'a', 'id');
    send(2, 'b', 'id');
    expect(times()).toEqual(kept);
  });
});

it('an inbox that nobody reads keeps only its retention period', () => {
  const { send, times } = queueOf(false, { MessageRetentionPeriod: '60' });
  for (let second = 0; second <= 600; second++) send(second * 1000);
  expect([times().length, times()[0]]).toEqual([61, 540_000]);
});

it('a message that was received and never deleted expires too', () => {
  const { send, messages, inflightMessages } = queueOf(false, { MessageRetentionPeriod: '60' });
  for (let second = 0; second <= 600; second++) {
    send(second * 1000);
    inflightMessages.set(`handle-${second}`, { message: messages.pop() });
  }
  expect(inflightMessages.size).toBe(61);
});

it('a lease is served ahead of a flood of commits, which keep their order and their bodies', async () => {
  const served = [];
  const serve = controlTrafficFirst((request) => served.push(String(request.read())));
  const bodies = ['state#a', 'state#b', 'state#c', 'lease'].map((pk) => JSON.stringify({ Item: { pk: { S: pk } } }));
  for (const body of bodies) {
    const request = Object.assign(new Readable({ read() {} }), { headers: {} });
    request.push(body);
    serve(request, undefined);
  }
  await until('all four', () => served.length === 4, { everyMs: 1 });
  expect(served).toEqual([bodies[3], ...bodies.slice(0, 3)]);
});
