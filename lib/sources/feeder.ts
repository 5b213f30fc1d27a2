import { OrderedSender } from '../messaging/ordered-sender';
import { warnSparingly } from '../platform/async/loop';
import type { Outgoing, Ports } from '../platform/ports';
import { isBadMessage } from '../platform/sqs/bad-message';
import { AWS_LIMITS } from '../protocol/limits';
import type { SourceSettings } from '../protocol/source';
import { convert, toParked, type SourceMessage } from './convert';

/** The work of a source's function: sends a batch on to the entry queue, each key in order, and returns what has failed. */
export function sourceFeeder(ports: Ports, settings: SourceSettings) {
  const send = (batch: readonly Outgoing[]) => ports.queues.send(settings.entryQueueUrl, batch);
  // A source delivers at least once, and SQS drops the repeats only if it sees each id.
  const entry = new OrderedSender(ports, { send, maxBytes: AWS_LIMITS.queueMessageBytes, mayPack: () => false });

  async function feed(message: SourceMessage): Promise<void> {
    const outcomes = await Promise.allSettled(convert(settings, message).map((command) => entry.send(command)));
    const errors = outcomes.flatMap((outcome): unknown[] => (outcome.status === 'rejected' ? [outcome.reason] : []));
    if (errors.length === 0) return;
    if (!errors.every(isBadMessage)) throw errors.find((error) => !isBadMessage(error));
    await entry.send(toParked(settings, message, String(errors[0])));
  }

  return async <Message extends SourceMessage>(messages: readonly Message[]): Promise<Message[]> => {
    const failed = new Set<Message>();
    const fail = (message: Message, error: unknown) => {
      warnSparingly(ports, `feed from the source ${settings.name}`, error);
      failed.add(message);
    };
    await Promise.all(messages.map((message) => feed(message).catch((error: unknown) => fail(message, error))));
    return messages.filter((message) => failed.has(message));
  };
}
