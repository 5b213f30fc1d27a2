import type { SQSBatchResponse, SQSEvent, SQSRecord } from 'aws-lambda';
import { toReceived } from '../../platform/aws/queues';
import type { Ports, Received } from '../../platform/ports';

const LONGEST_BACKOFF_SECONDS = 20;

type Mapped = Received & { readonly messageId: string };

/** Lambda spells attributes in camel case, and gives binary values in base64. */
function fromRecord(record: SQSRecord): Mapped {
  const attributes = Object.entries(record.messageAttributes).map(
    ([name, { dataType, stringValue, binaryValue }]) =>
      [name, { type: dataType, value: stringValue ?? binaryValue ?? '' }] as const,
  );
  const received = toReceived(record.receiptHandle, record.body, Object.fromEntries(attributes), record.attributes);
  return { ...received, messageId: record.messageId };
}

function urlOf({ eventSourceARN }: SQSRecord): string {
  const [, partition, , region, account, name] = eventSourceARN.split(':');
  return `https://sqs.${region}.amazonaws.com${partition === 'aws-cn' ? '.cn' : ''}/${account}/${name}`;
}

/** The handler for an event source mapping. `work` returns the messages that failed. */
export function batchHandler(
  ports: Ports,
  work: (messages: Mapped[]) => Promise<Received[]>,
): (event: SQSEvent) => Promise<SQSBatchResponse> {
  /**
   * Shortens the visibility of failed messages. They and their keys would otherwise wait for a timeout sized for a
   * batch.
   */
  async function redeliverSoon(url: string, failed: Received[]): Promise<void> {
    const seconds = Math.min(Math.max(...failed.map((message) => message.receiveCount)), LONGEST_BACKOFF_SECONDS);
    try {
      await ports.queues.setVisibility(
        url,
        failed.map(({ handle }) => ({ handle, seconds })),
      );
    } catch (error) {
      ports.log.warn('failed messages will return after the visibility timeout', { error: String(error) });
    }
  }

  return async ({ Records }) => {
    const messages = Records.map(fromRecord);
    const failed = await work(messages).catch((error: unknown) => {
      ports.log.warn('a batch failed', { error: String(error) });
      return messages;
    });
    if (Records[0] && failed.length > 0) await redeliverSoon(urlOf(Records[0]), failed);
    const handles = new Set(failed.map((message) => message.handle));
    const failures = Records.filter((record) => handles.has(record.receiptHandle));
    return { batchItemFailures: failures.map((record) => ({ itemIdentifier: record.messageId })) };
  };
}
