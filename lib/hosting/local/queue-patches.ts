// Where fauxqs would lose messages, keep them too long or hand them out too slowly, these patches make one of its queues behave as
// AWS's does.
import { randomUUID } from 'node:crypto';

export interface FauxMessage {
  messageId: string;
  sequenceNumber?: string;
  readonly sentTimestamp: number;
  approximateReceiveCount: number;
  approximateFirstReceiveTimestamp?: number;
  readonly body: string;
  readonly md5OfBody: string;
  readonly md5OfMessageAttributes?: string;
  readonly messageAttributes: object;
  readonly messageGroupId?: string;
  readonly messageDeduplicationId?: string;
}

/** The parts of fauxqs's queue that are used here. */
export interface FauxQueue {
  readonly attributes: Readonly<Record<string, string>>;
  /** A standard queue's visible messages. */
  readonly messages: FauxMessage[];
  /** A FIFO queue's visible messages by group, and how many of each group are in flight. */
  readonly fifoMessages: Map<string, FauxMessage[]>;
  readonly fifoLockedGroups: Map<string, number>;
  readonly inflightMessages: Map<
    string,
    { readonly message: FauxMessage; readonly receiptHandle: string; readonly visibilityDeadline: number }
  >;
  dequeueFifo(most: number, ...rest: unknown[]): { readonly ReceiptHandle: string }[];
  processTimers(): void;
  isFifo(): boolean;
  enqueue(message: FauxMessage): void;
  recordDeduplication(): void;
}

const DEDUPLICATION_MS = 300_000;

export function patchQueue(queue: FauxQueue): FauxQueue {
  const enqueue = queue.enqueue.bind(queue);
  const admits = queue.isFifo() ? deduplicator(queue) : expirer(queue);
  queue.enqueue = (message) => void (admits(message) && enqueue(message));
  // A queue with a dead-letter queue is left to fauxqs, which alone can move a message there.
  if (queue.isFifo() && !queue.attributes.RedrivePolicy) giveFollowers(queue);
  return queue;
}

/**
 * fauxqs gives one message of a group in a receive, and SQS up to ten. A busy key's commands would then never share a commit. So
 * the room that a receive has left goes to the next messages of its groups.
 */
function giveFollowers(queue: FauxQueue): void {
  const dequeue = queue.dequeueFifo.bind(queue);
  const processTimers = queue.processTimers.bind(queue);
  const withFollowers = new Set<string>();

  queue.dequeueFifo = (most, ...rest) => {
    const heads = dequeue(most, ...rest);
    let room = most - heads.length;
    return heads.flatMap((head) => {
      const { message, visibilityDeadline = 0 } = queue.inflightMessages.get(head.ReceiptHandle) ?? {};
      const group = message?.messageGroupId ?? '';
      const followers = queue.fifoMessages.get(group)?.splice(0, room) ?? [];
      if (followers.length === 0) return [head];
      room -= followers.length;
      withFollowers.add(group);
      queue.fifoLockedGroups.set(group, 1 + followers.length);
      if (queue.fifoMessages.get(group)?.length === 0) queue.fifoMessages.delete(group);
      return [head, ...followers.map((follower) => handOut(queue, follower, visibilityDeadline))];
    });
  };

  // fauxqs puts each message that comes back at the front of its group, which reverses several. It calls this before each receive.
  queue.processTimers = () => {
    processTimers();
    for (const group of withFollowers) {
      if (queue.fifoLockedGroups.has(group)) continue;
      withFollowers.delete(group);
      const messages = queue.fifoMessages.get(group);
      if (messages?.[0]?.approximateReceiveCount)
        messages.sort((a, b) => Number(a.sequenceNumber) - Number(b.sequenceNumber));
    }
  };
}

function handOut(queue: FauxQueue, message: FauxMessage, visibilityDeadline: number) {
  const receiptHandle = randomUUID();
  message.approximateReceiveCount++;
  message.approximateFirstReceiveTimestamp ??= Date.now();
  queue.inflightMessages.set(receiptHandle, { message, receiptHandle, visibilityDeadline });
  return {
    MessageId: message.messageId,
    ReceiptHandle: receiptHandle,
    Body: message.body,
    MD5OfBody: message.md5OfBody,
    MD5OfMessageAttributes: message.md5OfMessageAttributes || undefined,
    MessageAttributes: Object.keys(message.messageAttributes).length > 0 ? message.messageAttributes : undefined,
  };
}

/** fauxqs ignores the `messageGroup` scope, and forgets all but its last 10,000 ids. */
function deduplicator(queue: FauxQueue) {
  type Original = Pick<FauxMessage, 'messageId' | 'sequenceNumber' | 'sentTimestamp'>;
  let recent = new Map<string, Original>();
  let older = new Map<string, Original>();
  let recentSince = 0;
  queue.recordDeduplication = () => undefined;

  return (message: FauxMessage): boolean => {
    const { messageId, sequenceNumber, sentTimestamp, messageGroupId, messageDeduplicationId } = message;
    if (messageDeduplicationId === undefined) return true;
    if (sentTimestamp - recentSince >= DEDUPLICATION_MS) {
      [older, recent, recentSince] = [recent, new Map<string, Original>(), sentTimestamp];
    }
    const scope = queue.attributes.DeduplicationScope === 'messageGroup' ? messageGroupId : '';
    const id = `${scope} ${messageDeduplicationId}`;
    const original = recent.get(id) ?? older.get(id);
    if (original && sentTimestamp - original.sentTimestamp < DEDUPLICATION_MS) {
      // fauxqs builds its reply from these two fields, and AWS answers a duplicate with the original's.
      message.messageId = original.messageId;
      message.sequenceNumber = original.sequenceNumber;
      return false;
    }
    recent.set(id, { messageId, sequenceNumber, sentTimestamp });
    return true;
  };
}

/**
 * fauxqs ignores the retention period. Routers do not delete what they receive, so their inboxes would grow for ever.
 */
function expirer(queue: FauxQueue) {
  return ({ sentTimestamp }: FauxMessage): boolean => {
    const cutoff = sentTimestamp - Number(queue.attributes.MessageRetentionPeriod) * 1000;
    while ((queue.messages[0]?.sentTimestamp ?? Infinity) < cutoff) queue.messages.shift();
    for (const [handle, { message }] of queue.inflightMessages) {
      if (message.sentTimestamp >= cutoff) break;
      queue.inflightMessages.delete(handle);
    }
    return true;
  };
}
