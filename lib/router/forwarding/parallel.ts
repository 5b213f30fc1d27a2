import { announce } from '../../cluster/heartbeat-sender';
import type { Ports, Received } from '../../platform/ports';
import { workGroups } from '../../platform/sqs/groups';
import { TimerNotices } from '../../timers/notices';
import { Forwarder } from './forwarder';
import { TableCopy } from './table-copy';

/** Forwards the batches of Lambda's event source mapping, and returns the messages that failed. */
export function parallelForwarder(ports: Ports): (messages: readonly Received[]) => Promise<Received[]> {
  const copy = new TableCopy(ports);
  const notices = new TimerNotices(ports, async (timerDueAt) =>
    announce(ports, (await copy.table()).deployment.controlTopicArn, { kind: 'request', timerDueAt }),
  );
  const forwarder = new Forwarder(ports, 'forwarder', copy, () => 0, notices);
  return (messages) => workGroups(messages, (group, members) => forwarder.forward(group, members));
}
