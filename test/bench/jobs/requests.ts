// Callers that wait for their answers: through Laneway's client, and through the bare calls that a request cannot do without.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { openClient } from '../../../lib/client/client';
import { connect } from '../../../lib/platform/aws/connect';
import type { Ports } from '../../../lib/platform/ports';
import { PARTITIONS } from '../../../lib/protocol/partitions';
import { median } from '../harness/report';
import { awsAs, CONTEXT, QUIET, type Address } from '../harness/site';

const BODY = { pad: 'x'.repeat(140) };
const GAP_MS = 20;

/** Adds one to a key's count, and returns the count. */
let add: (key: string) => Promise<number>;

function bareRequest({ queues, store, newId }: Ports, url: string): typeof add {
  return async (group) => {
    const id = newId();
    await queues.send(url, [{ group, deduplicationId: id, body: JSON.stringify(BODY) }]);
    for (;;) {
      const item = await store.get({ pk: PARTITIONS.result + group, sk: id });
      if (item) return Number(item.data);
    }
  };
}

export async function openCaller({ url, deployment }: Address, isBare: boolean): Promise<void> {
  const ports = connect({ context: CONTEXT, aws: awsAs('player', url) }, QUIET);
  const client = await openClient(ports);
  add = isBare
    ? bareRequest(ports, deployment.entryQueueUrl)
    : async (key) => (await client.request('Deposit', key, BODY)).value;
}

/** The median time of requests that each have the context to themselves. */
export async function callAlone(key: string, count: number): Promise<number> {
  const times = [];
  while (times.length < count) {
    await sleep(GAP_MS);
    const startedAt = performance.now();
    assert.equal(await add(key), times.length + 1);
    times.push(performance.now() - startedAt);
  }
  return median(times);
}

/** Requests a second, from `callers` who each send their next request when they have their answer. */
export async function callTogether(prefix: string, keys: number, count: number, callers: number): Promise<number> {
  const answers = new Set<string>();
  const startedAt = performance.now();
  let sent = 0;
  const call = async () => {
    while (sent < count) {
      const key = prefix + (sent++ % keys);
      const answer = await add(key);
      assert.ok(answer <= Math.ceil(count / keys), `${key} has counted to ${answer}`);
      answers.add(`${key} ${answer}`);
    }
  };
  await Promise.all(Array.from({ length: callers }, call));
  assert.equal(answers.size, count);
  return (count * 1000) / (performance.now() - startedAt);
}

/** Of all the process's threads, since it began. */
export function cpuUs(): number {
  const { user, system } = process.cpuUsage();
  return user + system;
}
