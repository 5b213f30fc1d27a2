import assert from 'node:assert/strict';
import { eachAtOnce } from '../../lib/platform/async/locks';
import type { Outgoing, Ports, Received } from '../../lib/platform/ports';
import type { LanewayConfig } from '../../lib/protocol/config';
import { SIGNAL } from '../../lib/protocol/entry';
import { decodeEnvelope } from '../../lib/protocol/envelope';
import { readState } from '../../lib/state/store';
import { Random } from '../model/random';

export const bank = (lanes = 16, more: Partial<LanewayConfig> = {}): LanewayConfig => ({
  name: 'bench',
  endpoints: { accounts: { lanes } },
  routes: [{ type: 'Deposit', to: 'accounts' }],
  ...more,
});

/** `n` counts the commands of its key from 1, which is how loss and reordering show. */
export interface Deposit {
  readonly key: string;
  readonly n: number;
}

/** About 150 bytes. */
export const bodyOf = ({ key, n }: Deposit) => ({
  account: key,
  n,
  amount: 1250,
  currency: 'USD',
  reference: 'standing order 0000-0000-0000, first of the month',
  channel: 'online',
});

/** Numbers the commands for a sequence of keys. */
export function deposits(count: number, keyAt: (index: number) => number): Deposit[] {
  const counts = new Map<number, number>();
  return Array.from({ length: count }, (_, index) => {
    const key = keyAt(index);
    counts.set(key, (counts.get(key) ?? 0) + 1);
    return { key: `account-${key}`, n: counts.get(key)! };
  });
}

export function uniform(count: number, keys: number, seed = 1): Deposit[] {
  const random = new Random(seed);
  return deposits(count, () => random.int(1, keys));
}

/** The key of rank r comes in proportion to 1/r. */
export function zipf(count: number, keys: number, seed = 1): Deposit[] {
  const random = new Random(seed);
  let total = 0;
  const bounds = Array.from({ length: keys }, (_, rank) => (total += 1 / (rank + 1)));
  return deposits(count, () => {
    const drawn = random.next() * total;
    return bounds.findIndex((bound) => drawn < bound);
  });
}

/** As a plain SQS client sends it. */
export const asMessage = (deposit: Deposit, type = 'Deposit'): Outgoing => ({
  body: JSON.stringify(bodyOf(deposit)),
  group: deposit.key,
  deduplicationId: `${deposit.key}-${deposit.n}`,
  attributes: { type: { type: 'String', value: type } },
});

export function* batchesOf<T>(items: readonly T[]): Generator<T[]> {
  for (let at = 0; at < items.length; at += 10) yield items.slice(at, at + 10);
}

/** Queues messages quickly, each key in order. */
export async function fill({ queues }: Ports, url: string, messages: readonly Outgoing[]): Promise<void> {
  const tails = new Map<unknown, Promise<unknown>>();
  await eachAtOnce(batchesOf(messages), 8, (batch) => {
    const sent = Promise.all(batch.map(({ group }) => tails.get(group))).then(async () => {
      assert.ok(!(await queues.send(url, batch)).some(Boolean), 'a send failed');
    });
    for (const { group } of batch) tails.set(group, sent);
    return sent;
  });
}

/** Follows what arrives. A command may come again, but never before the one that precedes it. */
export class Ledger {
  repeats = 0;
  private readonly reached = new Map<string, number>();
  private readonly overtakers: Deposit[] = [];

  /** Returns whether this is the command's first arrival. */
  add({ key, n }: Deposit): boolean {
    const last = this.reached.get(key) ?? 0;
    if (n <= last) return (this.repeats++, false);
    if (n > last + 1) this.overtakers.push({ key, n });
    this.reached.set(key, n);
    return true;
  }

  check(sent: readonly Deposit[]): void {
    assert.deepEqual(this.overtakers.slice(0, 5), [], 'commands came out of order');
    assert.deepEqual(
      sent.filter(({ key, n }) => n > (this.reached.get(key) ?? 0)).slice(0, 5),
      [],
      'commands were lost',
    );
  }
}

/** The commands in a message that Laneway has packed, or that it or a peer has forwarded. */
export function depositsIn({ body }: Pick<Received, 'body'>): Deposit[] {
  const envelope = decodeEnvelope(body);
  const signal = SIGNAL.tryDecode(body);
  const packed = signal?.kind === 'pack' ? signal.messages.map((message) => message.body) : undefined;
  const bodies = envelope?.kind === 'run' ? envelope.messages.map(({ raw }) => raw) : (packed ?? [body]);
  return bodies.map((raw) => JSON.parse(raw)).map(({ account, n }) => ({ key: account, n }));
}

/** Empties the queues, and checks that they held each command once, in order. */
export async function checkQueues({ queues }: Ports, urls: readonly string[], sent: readonly Deposit[]): Promise<void> {
  const ledger = new Ledger();
  await eachAtOnce(urls, 8, async (url) => {
    for (;;) {
      const messages = await queues.receive(url, { waitSeconds: 0, visibilitySeconds: 60 });
      if (messages.length === 0) return;
      for (const deposit of messages.flatMap(depositsIn)) ledger.add(deposit);
      await queues.delete(
        url,
        messages.map(({ handle }) => handle),
      );
    }
  });
  ledger.check(sent);
  assert.equal(ledger.repeats, 0, 'commands were forwarded twice');
}

export interface Account {
  applied: number;
  /** Commands that were not the next of their key. */
  misplaced: number;
  balance: number;
  readonly statement: { n: number; amount: number; balance: number; channel: string }[];
}

const STATEMENT_LINES = 36;

/** The handler that every contender runs. Its state is 2 KB of JSON from the first command on. */
export function applyDeposit(state: Account | undefined, { n, amount, channel }: ReturnType<typeof bodyOf>): Account {
  const account = state ?? {
    applied: 0,
    misplaced: 0,
    balance: 0,
    statement: Array.from({ length: STATEMENT_LINES }, () => ({ n: 0, amount, balance: 10_000, channel })),
  };
  if (n !== ++account.applied) account.misplaced++;
  account.balance += amount;
  account.statement.shift();
  account.statement.push({ n, amount, balance: account.balance, channel });
  return account;
}

/** Checks that the stored state of each key has had each of its commands once, in order. */
export function checkStates(ports: Ports, sent: readonly Deposit[]): Promise<void> {
  return eachAtOnce(new Map(sent.map(({ key, n }) => [key, n])), 16, async ([key, count]) => {
    const { applied, misplaced } = JSON.parse((await readState(ports, 'account', key))?.state ?? '{}');
    assert.deepEqual({ key, applied, misplaced }, { key, applied: count, misplaced: 0 });
  });
}
