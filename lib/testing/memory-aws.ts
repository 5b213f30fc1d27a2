import { randomUUID } from 'node:crypto';
import { invariant } from '../platform/invariant';
import type { Clock, Item, Log, Outgoing, Ports, Received, Store } from '../platform/ports';
import type { Config } from '../protocol/config';
import type { Deployment } from '../protocol/deployment';
import { MemoryQueue } from './memory-queue';
import { memoryStore } from './memory-store';

export interface AwsListener {
  onEntry(message: Received): void;
  onLaneMessage(endpoint: string): void;
  onControlMessage(body: string): void;
  onPut(item: Item): void;
}

/** A context's queues, topics and table, in memory. Each endpoint has one lane, since it has one node. */
export class MemoryAws {
  readonly deployment: Deployment;
  private readonly queues = new Map<string, MemoryQueue>();
  private readonly store: Store;

  constructor(
    config: Config,
    clock: Clock,
    private readonly listener: AwsListener,
  ) {
    const create = (url: string, onAccept?: AwsListener['onEntry']) => {
      this.queues.set(url, new MemoryQueue(clock, onAccept));
      return url;
    };
    const createLane = (endpoint: string) => create(laneUrl(endpoint), () => listener.onLaneMessage(endpoint));
    this.store = memoryStore(listener.onPut);
    this.deployment = {
      config,
      entryQueueUrl: create('entry.fifo', listener.onEntry),
      // A store of the user's own may outlive the test, with the positions that it has seen in this entry queue.
      entryId: randomUUID(),
      retryQueueUrl: create('retry.fifo'),
      controlTopicArn: 'control',
      eventsTopicArn: 'events.fifo',
      inboxUrls: [],
      laneUrls: Object.fromEntries(Object.keys(config.endpoints).map((name) => [name, [createLane(name)]])),
    };
  }

  queue(url: string): MemoryQueue {
    const queue = this.queues.get(url);
    invariant(queue, 'only the queues of the deployment are used');
    return queue;
  }

  laneOf(endpoint: string): MemoryQueue {
    return this.queue(laneUrl(endpoint));
  }

  ports(clock: Clock, log: Log): Ports {
    const each = async <T>(entries: readonly T[], act: (entry: T) => void) => entries.map((entry) => void act(entry));
    return {
      clock,
      log,
      store: this.store,
      newId: randomUUID,
      // Chance only spreads out waits, and a test should take the same virtual time in each run.
      random: () => 0.5,
      topics: {
        publish: (arn, messages) => each(messages, (message) => this.publish(arn, message)),
        hasOneSubscriber: async () => true,
      },
      queues: {
        send: (url, messages) => each(messages, (message) => this.queue(url).send(message)),
        receive: (url, options) => this.queue(url).receive(options),
        hasSparePoll: () => false,
        delete: (url, handles) => each(handles, (handle) => this.queue(url).delete(handle)),
        setVisibility: (url, changes) => each(changes, ({ handle, seconds }) => this.queue(url).hide(handle, seconds)),
        depth: async (url) => this.queue(url).depth,
      },
    };
  }

  /** An event reaches the entry queue in SNS's envelope. */
  private publish(arn: string, { body, attributes = {}, group, deduplicationId }: Outgoing): void {
    if (arn === this.deployment.controlTopicArn) return this.listener.onControlMessage(body);
    const entries = Object.entries(attributes).map(([name, { type, value }]) => [name, { Type: type, Value: value }]);
    const envelope = { TopicArn: arn, Message: body, MessageAttributes: Object.fromEntries(entries) };
    this.queue(this.deployment.entryQueueUrl).send({ body: JSON.stringify(envelope), group, deduplicationId });
  }
}

const laneUrl = (endpoint: string) => `lane-${endpoint}.fifo`;
