// Laneway and its peers, written against a Site so that each runs on the emulators and on the model alike.
import assert from 'node:assert/strict';
import { SendMessageBatchCommand, type Message, type SQSClient } from '@aws-sdk/client-sqs';
import { Consumer } from 'sqs-consumer';
import { runNode } from '../../lib/node/node';
import { sleep } from '../../lib/platform/async/time';
import type { Ports, Received } from '../../lib/platform/ports';
import { byGroup } from '../../lib/platform/sqs/groups';
import { BOOKKEEPING } from '../../lib/protocol/bookkeeping';
import { laneOf } from '../../lib/protocol/key';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { runRouter } from '../../lib/router';
import { NO_BOOKKEEPING } from '../../lib/state/bookkeeping';
import { readState, writeState } from '../../lib/state/store';
import type { Site } from './harness/site';
import { applyDeposit } from './workload';

export interface Part {
  readonly role: keyof typeof ROLES;
  /** Added to each load of an aggregate. */
  readonly loadMs?: number;
  /** How many receives a peer has under way. @default 32 */
  readonly consumers?: number;
  /** A peer keeps the SDK's own HTTP handler, where it otherwise gets the one that Laneway uses. */
  readonly stockHandler?: true;
}

type Stop = (() => void) | void;

export function startPart(site: Site, { role, loadMs = 0, consumers = 32 }: Part): Stop | Promise<Stop> {
  return ROLES[role]({ ...site, ports: loadMs ? withSlowLoads(site.ports, loadMs) : site.ports }, consumers);
}

function withSlowLoads(ports: Ports, ms: number): Ports {
  const { store, clock } = ports;
  const get: typeof store.get = (key) =>
    key.pk.startsWith(PARTITIONS.state) ? sleep(clock, ms).then(() => store.get(key)) : store.get(key);
  return { ...ports, store: { ...store, get } };
}

const ROLES = {
  router: ({ ports }: Site) => runRouter(ports, { seat: 1 }).started,

  async node({ ports }: Site) {
    await runNode(ports, {
      endpoint: 'accounts',
      aggregate: { name: 'account' },
      handlers: { Deposit: ({ body }, ctx) => void (ctx.state = applyDeposit(ctx.state, body)) },
    });
  },

  /** A node with no state, which only tells when each command reaches its handler. */
  async announcingNode({ ports, onArrival }: Site) {
    await runNode(ports, { endpoint: 'accounts', handlers: { Deposit: ({ raw }) => onArrival?.(raw) } });
  },

  async countingNode({ ports }: Site) {
    const Deposit = (_command, ctx) => (ctx.state = (ctx.state ?? 0) + 1);
    await runNode(ports, { endpoint: 'accounts', aggregate: { name: 'count' }, handlers: { Deposit } });
  },

  /** The least that answering can cost: a conditional write of the state, and then a write of the result. */
  countingLoop({ ports, deployment }: Site, count: number) {
    const counts = new Map<string, number>();
    bareLoops(ports, deployment.laneUrls.accounts[0], count, async (messages) => {
      for (const { group, deduplicationId } of messages) {
        const [before, rev] = [counts.get(group), String((counts.get(group) ?? 0) + 1)];
        const state = { pk: PARTITIONS.state + group, sk: 'count', rev, data: rev };
        assert.ok(await ports.store.put(state, before ? String(before) : null));
        counts.set(group, Number(rev));
        await ports.store.put({ pk: PARTITIONS.result + group, sk: deduplicationId, rev, data: rev });
      }
    });
  },

  announcingLoop: ({ ports, deployment, onArrival }: Site, count: number) =>
    bareLoops(ports, deployment.laneUrls.accounts[0], count, (all) => all.forEach(({ body }) => onArrival?.(body))),

  /** The least that forwarding can cost: each receive goes on whole, to one queue. */
  relay(site: Site, count: number) {
    const { queues } = site.ports;
    bareLoops(site.ports, site.deployment.entryQueueUrl, count, (messages) =>
      queues.send(site.deployment.laneUrls.accounts[0], messages),
    );
  },

  discarding: ({ ports, deployment }: Site, count: number) =>
    bareLoops(ports, deployment.entryQueueUrl, count, () => undefined),

  /** One batch for each lane that a receive touches, all at once. */
  forwardingConsumers: (site: Site, count: number) =>
    sqsConsumers(site, count, (messages) => {
      const urls = site.deployment.laneUrls.accounts;
      const byLane = byGroup(
        messages.map((message) => ({ message, group: urls[laneOf(groupOf(message), urls.length)] })),
      );
      const sends = [...byLane].map(async ([QueueUrl, members]) => {
        const Entries = members.map(({ message }, index) => ({
          Id: String(index),
          MessageBody: message.Body,
          MessageAttributes: message.MessageAttributes,
          MessageGroupId: groupOf(message),
          MessageDeduplicationId: message.MessageId,
        }));
        const { Failed } = await site.sqs.send(new SendMessageBatchCommand({ QueueUrl, Entries }));
        assert.ok(!Failed?.length);
      });
      return Promise.all(sends);
    }),

  savingEachCommand: (site: Site, count: number) =>
    sqsConsumers(site, count, (messages) =>
      eachKey(messages, async (key, bodies) => {
        for (const body of bodies) await loadAndSave(site.ports, key, [body]);
      }),
    ),

  savingEachBatch: (site: Site, count: number) =>
    sqsConsumers(site, count, (messages) => eachKey(messages, (key, bodies) => loadAndSave(site.ports, key, bodies))),
} satisfies Record<string, (site: Site, count: number) => Stop | Promise<Stop>>;

/** Receives, works and deletes, with nothing else. */
function bareLoops({ queues }: Ports, url: string, count: number, work: (messages: Received[]) => unknown) {
  const loop = async () => {
    for (;;) {
      const messages = await queues.receive(url, { waitSeconds: 20, visibilitySeconds: 30 });
      if (messages.length === 0) continue;
      await work(messages);
      await queues.delete(
        url,
        messages.map(({ handle }) => handle),
      );
    }
  };
  // A loop ends when its emulator does. If one fails before, the run's check finds what is missing.
  for (let started = 0; started < count; started++) loop().catch(() => undefined);
}

const groupOf = (message: Message) => message.Attributes!.MessageGroupId!;

function sqsConsumers(
  { sqs, deployment, opened }: Site,
  count: number,
  work: (messages: Message[]) => Promise<unknown>,
) {
  const consumers = Array.from({ length: count }, () =>
    Consumer.create({
      sqs: sqs as SQSClient,
      queueUrl: deployment.entryQueueUrl,
      batchSize: 10,
      visibilityTimeout: 30,
      messageAttributeNames: ['All'],
      messageSystemAttributeNames: ['MessageGroupId'],
      suppressFifoWarning: true,
      handleMessageBatch: (messages) => work(messages).then(() => messages),
    }).on('error', (error) => stopped || console.error(error)),
  );
  let stopped = false;
  void opened.then(() => consumers.forEach((consumer) => consumer.start()));
  return () => ((stopped = true), consumers.forEach((consumer) => consumer.stop()));
}

/** The keys of a batch side by side. */
function eachKey(messages: Message[], work: (key: string, bodies: string[]) => Promise<void>) {
  const keys = byGroup(messages.map((message) => ({ group: groupOf(message), body: message.Body! })));
  return Promise.all(
    [...keys].map(([key, members]) =>
      work(
        key,
        members.map(({ body }) => body),
      ),
    ),
  );
}

/** One consistent read and one conditional write. Unlike Laneway, it would apply a redelivered command again. */
async function loadAndSave(ports: Ports, key: string, bodies: string[]): Promise<void> {
  const stored = await readState(ports, 'account', key);
  let account = stored?.state && JSON.parse(stored.state);
  for (const body of bodies) account = applyDeposit(account, JSON.parse(body));
  const record = { state: JSON.stringify(account), bookkeeping: BOOKKEEPING.encode(NO_BOOKKEEPING) };
  assert.ok(await writeState(ports, 'account', key, record, stored?.rev ?? null), 'two writers met');
}
