// SQS drops a message whose id it has seen in the last five minutes, and it does not see the ids inside a pack. An aggregate
// recognises repeats by itself, but an endpoint with none, or an external queue, relies on SQS. So a message is packed only if
// it cannot be repeated, or if everything that gets its type has an aggregate.
import { warnSparingly } from '../platform/async/loop';
import { Recent } from '../platform/async/recent';
import type { Ports } from '../platform/ports';
import type { Deployment } from '../protocol/deployment';
import { own } from '../protocol/json';
import type { Prepared } from '../protocol/outgoing';
import type { PackingNotice } from '../protocol/pack';
import { hasCurrentProtocol } from '../protocol/version';
import { readPackingNotice } from '../routing/packing-notice-store';

/** How long after a change of routes, aggregates or the topic's subscribers a sender may still pack as it did before. */
export const PACKING_LAG_MS = 5000;

type Kind = 'command' | 'event';

export function isRemembered({ remembered }: PackingNotice, kind: Kind, type: string): boolean {
  let entry = own(remembered, type);
  for (let length = type.length; !entry && length >= 0; length--) entry = own(remembered, `${type.slice(0, length)}*`);
  // An event that no rule names has no subscriber.
  return entry ? entry[kind] === true : kind === 'event';
}

/** Decides what one process may pack. It reads nothing until messages of a key wait, and no message waits for its reads. */
export class Packing {
  private readonly notice: Recent<PackingNotice | undefined>;
  /** A topic gives each message to all its subscribers, and only the entry queue can open a pack. */
  private readonly isTopicPrivate: Recent<boolean>;

  constructor(ports: Ports, deployment: Deployment) {
    const recent = <T>(doing: string, read: () => Promise<T>) =>
      new Recent(ports.clock, PACKING_LAG_MS, read, (error) => warnSparingly(ports, doing, error));
    this.notice = recent('read the packing notice', async () =>
      // An older stack does not let senders read it.
      hasCurrentProtocol(deployment) ? (await readPackingNotice(ports))?.value : undefined,
    );
    this.isTopicPrivate = recent("list the events topic's subscribers", () =>
      ports.topics.hasOneSubscriber(deployment.eventsTopicArn),
    );
  }

  allows(kind: Kind, { attributes: { type }, isUnrepeatable }: Prepared): boolean {
    // Laneway's own signals have no type, and are never packed.
    const notice = type && this.notice.value;
    if (!notice || !(isUnrepeatable || isRemembered(notice, kind, type.value))) return false;
    return kind === 'command' || this.isTopicPrivate.value === true;
  }
}
