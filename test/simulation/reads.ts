import type { QueryAnswer } from '../../lib/client/answers';
import type { Client } from '../../lib/client/client';
import type { Query, QueryContext } from '../../lib/node/options';
import { isLoose } from '../../lib/parking/chain';
import type { Item } from '../../lib/platform/ports';
import { fromItem } from '../../lib/platform/store/items';
import type { Signal } from '../../lib/protocol/entry';
import { toSqsId } from '../../lib/protocol/key';
import { PARKED } from '../../lib/protocol/parked';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { stateIn } from '../model/inspector';
import { Random } from '../model/random';
import { START_OF_TIME } from '../model/time';
import { OWN_PARTITION, unitOf, type Account } from './bank';
import type { Duty } from './ledger';
import type { Simulation } from './simulation';

/** Queries have the type of a command, so that they move with it, and must see every earlier one of that type. */
export const QUERY = 'Add';

/** Clocks in Lambda are up to half a second out, and a plan with a time to live skews no others. */
const CLOCK_MARGIN_MS = 1100;

/** What a query's handler answers. */
interface Seen {
  /** The account's last entry in the journal, or 0 if there is no account. */
  readonly entry: number;
}

/** Asks queries, and checks that each sees committed state that is as new as it says, and that state expires on time. */
export class Reads {
  private readonly random: Random;
  /** By the id of a query, the commands that the entry queue had accepted before it. */
  private readonly earlier = new Map<string, Duty[]>();
  /** By the number of an entry in the journal, when its handler wrote it, and when it was committed. */
  private readonly writtenAt = new Map<number, number>();
  private readonly committedAt = new Map<number, number>();
  /** The entry with which each command was committed. */
  private readonly entries = new Map<Duty, number>();
  /** A loose record has lost its place in its key's order. */
  private readonly loose = new Set<Duty>();
  private readonly everParked = new Set<string>();

  constructor(private readonly sim: Simulation) {
    this.random = new Random(sim.seed + 0.7e9);
  }

  /** May ask a query of a key, right behind a command that has been sent to it. */
  follow(client: Client, key: string): void {
    const { random, sim } = this;
    if (!sim.plan.queries || random.chance(0.5)) return;
    const askedAt = sim.world.now;
    const asked = client.query(
      QUERY,
      key,
      { fails: random.chance(0.1) },
      { timeoutMs: random.pick([300, 3000, 15_000]) },
    );
    sim.background(asked.then((answer) => this.check(key, answer, askedAt)));
  }

  /** The handler of a node with this version of the state. */
  answer(version: number, { body }: Query, { state }: QueryContext<Account>): Seen {
    if (body.fails) throw new Error('the query has a bug');
    if (state && state.unit !== unitOf(version))
      this.sim.report('exact state', `a query of version ${version} gets ${JSON.stringify(state)}`);
    return { entry: state?.entry ?? 0 };
  }

  /** A command's handler is about to return or throw. */
  handled(account: Account | undefined): void {
    if (account) this.writtenAt.set(account.entry, this.sim.world.now);
  }

  /** The entry queue has accepted a signal. */
  signalled(signal: Signal, key: string): void {
    // The answer to a query that was sent twice may be to its first copy.
    if (signal.kind !== 'query' || this.earlier.has(signal.query.id)) return;
    const isOrdered = ({ line, type, key: its }: Duty) => line && type === QUERY && its === key;
    this.earlier.set(signal.query.id, [...this.sim.ledger.duties.values()].filter(isOrdered));
  }

  /** Whether a commit has begun its account afresh, after the account's time to live. */
  hasLapsed(before: Account | undefined, after: Account | undefined): boolean {
    const { ledger, plan } = this.sim;
    if (!plan.ttlMs || !before || ledger.journal.between(before.entry, after?.entry ?? 0)) return false;
    return this.mayHaveExpired(before.entry);
  }

  changed(before: Item | undefined, after: Item | undefined): void {
    const { ledger, plan, world, coverage, report } = this.sim;
    if (!after || !plan.queries) return;
    const record = after.pk === PARTITIONS.parked && fromItem(PARKED, after).value;
    if (record) this.everParked.add(record.group);
    if (record && isLoose(record.chain)) this.loose.add(ledger.dutyIn(record));
    if (after.sk !== 'account' || ![PARTITIONS.state, OWN_PARTITION].some((prefix) => after.pk.startsWith(prefix)))
      return;
    const [old, account]: (Account | undefined)[] = [stateIn(before), stateIn(after)];
    const hasLapsed = this.hasLapsed(old, account);
    coverage.count('expired accounts', hasLapsed);
    if (!account || account.entry === old?.entry) return;
    this.committedAt.set(account.entry, world.now);
    const kept = hasLapsed ? undefined : old;
    const added = ledger.journal.between(kept?.entry ?? 0, account.entry) ?? [];
    for (const { tag, forwardedBy } of added)
      if (!forwardedBy) this.entries.set(ledger.duties.get(tag)!, account.entry);
    if (kept && added[0] && this.mustHaveExpired(kept.entry, added[0].sentAt - START_OF_TIME))
      report('on time', `${added[0].tag} is applied to an account that had expired before it was sent`);
  }

  private mayHaveExpired(entry: number): boolean {
    const { world, plan } = this.sim;
    return world.now + CLOCK_MARGIN_MS >= (this.writtenAt.get(entry) ?? 0) + (plan.ttlMs ?? Infinity);
  }

  private mustHaveExpired(entry: number, at: number): boolean {
    return at - CLOCK_MARGIN_MS > (this.committedAt.get(entry) ?? Infinity) + (this.sim.plan.ttlMs ?? Infinity);
  }

  private check(key: string, answer: QueryAnswer<Seen>, askedAt: number): void {
    const { plan, ledger, coverage, report } = this.sim;
    const untrue = (why: string) =>
      report('true answers', `a query of ${key} was told ${JSON.stringify(answer)}, ${why}`);
    coverage.count(`queries ${answer.status}`);
    if (answer.status === 'failed' && plan.mood !== 'rough' && !/the query has a bug/.test(answer.reason))
      untrue('with no fault');
    if (answer.status !== 'handled') return;
    const {
      held,
      value: { entry },
    } = answer;
    coverage.count('queries of held keys', held);
    // With no fault, only the leader parks anything: what an endpoint that has been removed has left in its lanes.
    const isOrphaned = this.sim.operator.everRemoved.size > 0 && this.everParked.has(toSqsId(key));
    if (held && plan.mood !== 'rough' && !isOrphaned) untrue('and nothing was parked');
    if (entry > 0 && !this.committedAt.has(entry)) untrue('which was never committed');
    if (this.mustHaveExpired(entry, askedAt)) untrue('which had expired');
    if (held || ledger.unordered) return;
    for (const duty of this.earlier.get(answer.id) ?? []) {
      if (duty.refused || duty.discarded || this.loose.has(duty)) continue;
      const needed = this.entries.get(duty) ?? Infinity;
      const hasGone = entry === 0 && needed < Infinity && this.mayHaveExpired(needed);
      if (entry < needed && !hasGone) untrue(`which is without ${duty.name}`);
    }
  }
}
