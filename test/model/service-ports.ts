import type { Outgoing, Ports, Store } from '../../lib/platform/ports';
import { joinTables } from '../../lib/platform/store/control';
import type { Cloud } from './cloud';
import { billSize, type Usage } from './meter';
import type { Operation, Serve } from './network';
import type { Process } from './process';
import type { Queue } from './queue';
import type { Service } from './rules';
import { SCANNED, type Table } from './table';

/** The SDK serializes a request at once, so later changes to the caller's objects do not reach the service. */
const copies = <T extends object>(entries: readonly T[]) => entries.map((entry) => ({ ...entry }));

/** The three services as one process reaches them. */
export function servicePorts(cloud: Cloud, process: Process): Pick<Ports, 'queues' | 'topics' | 'store'> {
  const caller =
    (service: Service) =>
    <T>(operation: Operation, target: string, input: unknown, serve: Serve<T>) =>
      cloud.network.call({ process, service, operation, target, input }, serve);
  const [sqs, sns] = [caller('SQS'), caller('SNS')];
  const changeQueue = <T>(
    operation: Operation,
    url: string,
    input: unknown,
    entries: readonly (Outgoing | string)[],
    act: (queue: Queue, used: Usage) => T,
  ) =>
    sqs<T>(operation, url, input, (used, reply) => {
      const queue = cloud.queue(url);
      if (!process.sheltered) queue.checkQuota(operation, entries);
      reply(act(queue, used));
    });
  return {
    queues: {
      send(url, messages) {
        const sent = copies(messages);
        return changeQueue('send', url, sent, sent, (queue, used) => (billSize(used, sent), queue.send(sent)));
      },
      receive: (url, options) =>
        sqs('receive', url, options, (used, reply) =>
          cloud.queue(url).receive(
            options.waitSeconds,
            options.visibilitySeconds,
            (messages) => {
              billSize(used, messages);
              reply(messages);
            },
            options.most,
          ),
        ),
      // Connections cost nothing here.
      hasSparePoll: () => true,
      delete: (url, [...handles]) => changeQueue('delete', url, handles, handles, (queue) => queue.delete(handles)),
      setVisibility(url, changes) {
        const sent = copies(changes);
        const handles = sent.map(({ handle }) => handle);
        return changeQueue('setVisibility', url, sent, handles, (queue) => queue.setVisibility(sent));
      },
      depth: (url) => sqs('depth', url, undefined, (_, reply) => reply(cloud.queue(url).depth)),
    },
    topics: {
      publish(arn, messages) {
        const sent = copies(messages);
        return sns('publish', arn, sent, (used, reply) => {
          const topic = cloud.topic(arn);
          if (!process.sheltered) topic.checkQuota(sent);
          billSize(used, sent);
          reply(topic.publish(sent));
        });
      },
      hasOneSubscriber: (arn) =>
        sns('listSubscribers', arn, undefined, (_, reply) => reply(cloud.topic(arn).subscribers === 1)),
    },
    store: joinTables(tablePort(cloud, process, cloud.table), tablePort(cloud, process, cloud.controlTable)),
  };
}

/** One table as a process reaches it. */
export function tablePort({ network }: Cloud, process: Process, table: Table): Store {
  const call = <T>(operation: Operation, pk: string, input: unknown, act: (used: Usage) => T) =>
    network.call<T>({ process, service: 'DynamoDB', operation, target: pk, input }, (used, reply) => {
      const kind = ['get', 'query', 'scan'].includes(operation) ? 'readUnits' : 'writeUnits';
      reply(process.sheltered ? act(used) : table.withinQuota(pk, kind, used, () => act(used)));
    });
  return {
    get: (key) => call('get', key.pk, key, (used) => table.get(key, used)),
    put: (item, ifRev) => call('put', item.pk, item, (used) => table.put(item, ifRev, used)),
    delete: (key, ifRev) => call('deleteItem', key.pk, key, (used) => table.delete(key, ifRev, used)),
    query: (pk, query) => call('query', pk, query, (used) => table.query(pk, query, used)),
    scan: (scan) => call('scan', SCANNED, scan, (used) => table.scanPage(scan, used)),
  };
}
