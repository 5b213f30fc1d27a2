import { Rejected } from '../../lib/node/errors';
import type { Command, Context } from '../../lib/node/options';
import type { Ports } from '../../lib/platform/ports';
import { Conflict, type OwnAggregate } from '../../lib/state/aggregate';
import { stateIn } from '../model/inspector';
import type { Journal } from './journal';
import { EVENT } from './plan';
import type { TimerOrder, Wanted } from './timers';

export const OPENING_BALANCE = 100;
export const OWN_PARTITION = 'own#';

/** Every message's body. */
export interface Body {
  /** Names the message. One that a handler sends has its cause's tag and a `>` with a number. */
  readonly tag: string;
  readonly ms?: number;
  /** How many calls fail. */
  readonly flaky?: number;
  readonly poison?: 'throw' | 'crash';
  readonly announce?: boolean;
  /** The keys that a transfer pays `amount` each. */
  readonly to?: readonly string[];
  /** Any other endpoint forwards it to this one. */
  readonly runsAt?: string;
  readonly amount?: number;
  readonly padding?: string;
  readonly timer?: TimerOrder;
}

export interface Account {
  /** The number of its last entry in the journal, and that entry's tag. */
  entry: number;
  tag?: string;
  balance: number;
  /** How much of `balance` makes one coin, which depends on the state's version. */
  readonly unit: number;
  timers?: Wanted;
  /** How often an operator has set it. */
  sets?: number;
}

export const unitOf = (stateVersion: number) => (stateVersion === 1 ? 1 : 100);

/** From version 1 to 2. Its result is wrong if it runs twice, or not at all. */
export const migrate = (old: Account): Account => ({ ...old, balance: old.balance * 100, unit: old.unit * 100 });

/** The tags of what a message's handler sends. */
export const sequelsOf = ({ tag, to = [], announce }: Body) =>
  announce ? [`${tag}>0`] : to.map((_, index) => `${tag}>${index}`);
export const causeOf = (tag: string) => /^(.+)>\d+$/.exec(tag)?.[1];

/** Where a node with an aggregate writes its accounts' histories, and the unit that it counts in. */
export interface Books {
  readonly journal: Journal;
  readonly unit: number;
}

/** Adds a command to its account's history, and opens the account if it is new. */
export function enter(
  { body: { tag }, sentAt }: Command<Body>,
  ctx: Context<Account>,
  { journal, unit }: Books,
  forwardedBy?: string,
): Account {
  const account = (ctx.state ??= { entry: 0, balance: OPENING_BALANCE * unit, unit });
  account.entry = journal.append({ tag, sentAt, forwardedBy, previous: account.entry });
  account.tag = tag;
  return account;
}

/** What each handler does. It changes the state in place and sends before it may throw, which must leave no trace. */
export function apply(command: Command<Body>, ctx: Context<Account>, books?: Books): string {
  const { body } = command;
  const { tag, to, amount = 0 } = body;
  for (const [index, sequel] of sequelsOf(body).entries()) {
    if (to) ctx.send('Credit', to[index]!, { tag: sequel, amount });
    else ctx.publish(EVENT, { tag: sequel });
  }
  if (!books) return tag;
  const account = enter(command, ctx, books);
  account.balance += (to ? -amount * to.length : amount) * books.unit;
  if (account.balance < 0) throw new Rejected(tag);
  return tag;
}

/** A store of the user's own, whose calls fail as any others do. */
export function ownStore(name: string, ports: () => Ports): OwnAggregate<Account> {
  const keyOf = (key: string) => ({ pk: OWN_PARTITION + key, sk: name });
  return {
    name,
    async load(key) {
      const item = await ports().store.get(keyOf(key));
      return item && { ...JSON.parse(item.data), state: stateIn(item) };
    },
    async save(key, { state, version, expectedVersion, bookkeeping }) {
      const { store, newId } = ports();
      const stored = await store.get(keyOf(key));
      if ((stored ? JSON.parse(stored.data).version : 0) !== expectedVersion) throw new Conflict();
      const blob = state && Buffer.from(JSON.stringify(state));
      const item = { ...keyOf(key), rev: newId(), data: JSON.stringify({ version, bookkeeping }), blob };
      if (!(await store.put(item, stored?.rev ?? null))) throw new Conflict();
    },
  };
}
