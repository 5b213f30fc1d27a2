import { LRUCache } from 'lru-cache';
import type { KeyOwner } from '../../lanes/key-owner';
import { whyNoHandler } from '../../parking/chain';
import { AttemptError } from '../../platform/attempt-error';
import type { Clock } from '../../platform/ports';
import { stateAbility, type MissingAbility } from '../../protocol/heartbeat';
import { own } from '../../protocol/json';
import type { Message, QueryMessage } from '../../protocol/message';
import type { RoutingTable } from '../../protocol/routing-table';
import { NonRetryableError } from '../errors';
import type { Settings } from '../options';

/** How long a message waits for some node to have its handler, as one that is just starting soon will. */
const GRACE_MS = 5000;
const CHECK_EVERY_MS = 250;
/** Senders choose types, so the ones remembered are bounded. */
const REMEMBERED = 256;

interface Missing {
  readonly ability: string;
  readonly error: NonRetryableError;
}

/**
 * What this node has been asked for and cannot do, as happens in a rolling deploy: a type that it has no handler for,
 * or state of a newer version. Its heartbeats tell the leader, which moves the lane to a node that can do it.
 */
export class MissingAbilities {
  private readonly asked = new LRUCache<string, { lane: number; ability: string; waiters: number }>({
    max: REMEMBERED,
  });
  private readonly missingEverywhereSince = new LRUCache<string, number>({ max: REMEMBERED });

  constructor(
    private readonly clock: Clock,
    private readonly settings: Settings,
  ) {}

  report(): MissingAbility[] {
    return [...this.asked.values()].map(({ lane, ability, waiters }) => ({ lane, ability, waiting: waiters > 0 }));
  }

  handles(type: string): boolean {
    return own(this.settings.handlers, type) !== undefined;
  }

  /** What this node lacks to run a command on state of that version, if anything. */
  missingFor(type: string, stateVersion: number): Missing | undefined {
    const { endpoint, types } = this.settings;
    if (this.handles(type)) return this.missingVersion(stateVersion);
    const why = types.includes(type)
      ? `"${type}" is a query on ${endpoint}, and was sent as a command; discard it, and use client.query`
      : whyNoHandler(endpoint, type);
    return { ability: type, error: new NonRetryableError('NoHandler', why) };
  }

  /** Waits for the lane to be taken away, and throws Interrupted. If no node can do it, throws AttemptError instead. */
  awaitAbleNode(owner: KeyOwner, message: Message, missing: Missing): Promise<never> {
    return this.ask(owner, message, missing, () => this.isWorthWaiting(owner.table, missing.ability));
  }

  /**
   * Returns if this node can answer a query on state of that version, and otherwise throws as `awaitAbleNode` does. The key's
   * commands are behind the query, so it waits only for a node that is there already, and only while its caller does.
   */
  async checkForQuery(owner: KeyOwner, query: QueryMessage, stateVersion: number, leftMs: () => number): Promise<void> {
    const { endpoint, queries = {} } = this.settings;
    const { type } = query;
    const why = `no live node of ${endpoint} has a handler for "${type}" under queries; deploy one`;
    const missing = own(queries, type)
      ? this.missingVersion(stateVersion)
      : { ability: type, error: new NonRetryableError('NoHandler', why) };
    if (missing)
      await this.ask(owner, query, missing, () => leftMs() > 0 && this.isElsewhere(owner.table, missing.ability));
  }

  private missingVersion(stateVersion: number): Missing | undefined {
    const { endpoint } = this.settings;
    if (stateVersion <= this.settings.stateVersion) return undefined;
    const why = `the state has version ${stateVersion}, which no live node of ${endpoint} reads; deploy one that does, then retry`;
    return { ability: stateAbility(stateVersion), error: new NonRetryableError('NewerState', why) };
  }

  private async ask(
    owner: KeyOwner,
    { type, id }: Pick<Message, 'type' | 'id'>,
    { ability, error }: Missing,
    goesOnWaiting: () => boolean,
  ): Promise<never> {
    const lane = owner.lane.entry.id;
    const name = `${lane} ${ability}`;
    const asked = this.asked.get(name) ?? { lane, ability, waiters: 0 };
    asked.waiters++;
    try {
      for (;;) {
        // Setting it on each round keeps what is waited for from being evicted by what was merely asked for once.
        this.asked.set(name, asked);
        if (!goesOnWaiting()) throw new AttemptError(error);
        await owner.sleep({ reason: 'ability', type, id, error: `${error.name}: ${error.message}` }, CHECK_EVERY_MS);
      }
    } finally {
      asked.waiters--;
    }
  }

  /** A type that this node has under the other kind of handler is among the endpoint's abilities, and proves nothing. */
  private isElsewhere(table: RoutingTable, ability: string): boolean {
    const { endpoint, types } = this.settings;
    return !types.includes(ability) && (own(table.abilities, endpoint)?.includes(ability) ?? false);
  }

  /** Whether another node has the ability, or might in a moment. */
  private isWorthWaiting(table: RoutingTable, ability: string): boolean {
    if (this.isElsewhere(table, ability)) {
      this.missingEverywhereSince.delete(ability);
      return true;
    }
    const since = this.missingEverywhereSince.get(ability) ?? this.clock.now();
    this.missingEverywhereSince.set(ability, since);
    return this.clock.now() - since < GRACE_MS;
  }
}
