import type { Ports } from '../platform/ports';
import type { Deployment } from '../protocol/deployment';
import { signalMessage, type Signal } from '../protocol/entry';
import { onTopic, topicTag } from '../protocol/key';
import { AWS_LIMITS } from '../protocol/limits';
import type { Prepared } from '../protocol/outgoing';
import { OrderedSender } from './ordered-sender';
import { Packing } from './packing';

/** The ways into a context: its entry queue and its events topic. */
export class Ingress {
  readonly commands: OrderedSender;
  readonly events: OrderedSender;

  constructor(
    private readonly ports: Ports,
    deployment: Deployment,
  ) {
    const { queues, topics } = ports;
    const packing = new Packing(ports, deployment);
    this.commands = new OrderedSender(ports, {
      send: (batch) => queues.send(deployment.entryQueueUrl, batch),
      maxBytes: AWS_LIMITS.queueMessageBytes,
      mayPack: (message) => packing.allows('command', message),
    });
    const tag = topicTag(deployment.eventsTopicArn);
    const tagged = (event: Prepared) => ({ ...event, deduplicationId: onTopic(tag, event.deduplicationId) });
    this.events = new OrderedSender(ports, {
      send: (batch) => topics.publish(deployment.eventsTopicArn, batch.map(tagged)),
      maxBytes: AWS_LIMITS.topicMessageBytes,
      mayPack: (message) => packing.allows('event', message),
    });
  }

  /**
   * Sends one of Laneway's own messages, behind whatever the key has in the entry queue. Without `id` it gets a fresh
   * one: under a fixed id, SQS would drop the wake for a second retry of the same failure as a duplicate.
   */
  signal(group: string, signal: Signal, id = this.ports.newId()): Promise<void> {
    return this.commands.send(signalMessage(signal, group, id));
  }
}
