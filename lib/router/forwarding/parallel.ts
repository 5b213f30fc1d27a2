import { announce } from '../../cluster/heartbeat-sender';
import type { Functions, Ports, Received } from '../../platform/ports';
import { workGroups } from '../../platform/sqs/groups';
import { TimerNotices } from '../../timers/notices';
import { Forwarder, type TableSource } from './forwarder';
import { TableCopy } from './table-copy';
import { Waker } from './waker';

/**
 * Packs can take many requests, as when they go to an external queue. What is left after this long comes again in another batch,
 * well before the function's timeout would fail all of this one.
 */
const MOST_BATCH_MS = 8000;

/** Forwards the batches of Lambda's event source mapping, and returns the messages that failed. */
export function parallelForwarder(
  ports: Ports,
  functions?: Functions,
): (messages: readonly Received[]) => Promise<Received[]> {
  const copy = new TableCopy(ports);
  const waker = new Waker(ports, { functions, lease: () => copy.lease.lease });
  const notices = new TimerNotices(ports, async (timerDueAt) =>
    announce(ports, (await copy.table()).deployment.controlTopicArn, { kind: 'request', timerDueAt }),
  );
  const source: TableSource = {
    table: () => copy.table(),
    // A batch's sends end one by one. Were each confirmed by itself, a few hundred forwarders would read the notice
    // more often than its partition allows.
    confirm: () => forwarder.dispatch.sendsUnderWay().then(() => copy.confirm()),
  };
  const forwarder: Forwarder = new Forwarder(ports, 'forwarder', source, waker, () => 0, notices);
  return (messages) => {
    const stopAt = ports.clock.now() + MOST_BATCH_MS;
    return workGroups(messages, (group, members) => forwarder.forward(group, members, { stopAt }));
  };
}
