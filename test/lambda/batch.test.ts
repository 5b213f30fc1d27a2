import { batchHandler } from '../../lib/hosting/lambda/batch';

function record(id: string, group: string, receives = 1) {
  return {
    messageId: id,
    receiptHandle: `handle-${id}`,
    body: `body ${id}`,
    eventSourceARN: 'arn:aws:sqs:eu-west-1:111111111111:entry.fifo',
    attributes: {
      MessageGroupId: group,
      MessageDeduplicationId: `id-${id}`,
      SequenceNumber: '18849496460467696128',
      SentTimestamp: '1000',
      ApproximateFirstReceiveTimestamp: '1002',
      ApproximateReceiveCount: String(receives),
      AWSTraceHeader: 'Root=1-5759e988-bd862e3fe1be46a994272793',
    },
    messageAttributes: {
      price: { dataType: 'Number.euros', stringValue: '1.50', stringListValues: [], binaryListValues: [] },
      tag: { dataType: 'Binary', stringValue: null, binaryValue: 'AP8H', stringListValues: [], binaryListValues: [] },
    },
  };
}

function handlerFor(work, { refuses = false } = {}) {
  const changes = [];
  const setVisibility = async (url, entries) => {
    if (refuses) throw new Error('SQS is down');
    changes.push({ url, entries });
  };
  return { changes, handle: batchHandler({ queues: { setVisibility }, log: { warn() {} } }, work) };
}

const BATCH = { Records: [record('1', 'a'), record('2', 'b', 3), record('3', 'a'), record('4', 'b', 3)] };
const failures = (...ids) => ({ batchItemFailures: ids.map((itemIdentifier) => ({ itemIdentifier })) });
const failB = async (messages) => messages.filter(({ group }) => group === 'b');

describe("an event source mapping's batch", () => {
  it('reaches the work as the messages that a receive would give, with their ids', async () => {
    let seen;
    expect(await handlerFor(async (messages) => (([seen] = messages), [])).handle(BATCH)).toEqual(failures());
    expect(seen).toEqual({
      messageId: '1',
      handle: 'handle-1',
      body: 'body 1',
      group: 'a',
      deduplicationId: 'id-1',
      sequence: '18849496460467696128',
      sentAt: 1000,
      firstReceivedAt: 1002,
      receiveCount: 1,
      traceHeader: 'Root=1-5759e988-bd862e3fe1be46a994272793',
      attributes: { price: { type: 'Number.euros', value: '1.50' }, tag: { type: 'Binary', value: 'AP8H' } },
    });
  });

  it('has only its failed messages reported, and brought back soon', async () => {
    const { handle, changes } = handlerFor(failB);
    expect(await handle(BATCH)).toEqual(failures('2', '4'));
    const entries = ['handle-2', 'handle-4'].map((each) => ({ handle: each, seconds: 3 }));
    expect(changes).toEqual([{ url: 'https://sqs.eu-west-1.amazonaws.com/111111111111/entry.fifo', entries }]);
  });

  it('has them reported though they cannot be brought back early', async () => {
    expect(await handlerFor(failB, { refuses: true }).handle(BATCH)).toEqual(failures('2', '4'));
  });

  it('fails whole when the work throws', async () => {
    const { handle } = handlerFor(() => Promise.reject(new Error('no table yet')));
    expect(await handle(BATCH)).toEqual(failures('1', '2', '3', '4'));
  });
});
