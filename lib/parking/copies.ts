import type { StorePorts } from '../platform/store/items';
import { own } from '../protocol/json';
import { sendingAt } from '../protocol/lateness';
import type { Parked } from '../protocol/parked';
import { isAfter } from '../protocol/position';
import { copyOf, type Copy, type StoredResult } from '../protocol/results';
import type { RoutingTable } from '../protocol/routing-table';
import { sendNameOf } from './discard-marks';
import { listParked } from './store';
import { mayHaveCommittedAt } from './unread-stores';

interface Way {
  readonly hops: string;
  readonly sendingAt: number;
  readonly committers: readonly string[];
}

const wayOf = (record: Parked): Way => ({
  hops: record.message.hops ?? '',
  sendingAt: sendingAt(record.message),
  committers: mayHaveCommittedAt(record),
});

/** The parked copies of one command. A discard counts them down, since the command is discarded only with the last. */
export interface Copies {
  count: number;
  /** How many there are of each `sendNameOf`. That falls before a copy gets its mark, and `count` afterwards. */
  readonly unclaimed: Map<string, number>;
  readonly ways: Way[];
  last: Copy;
  mayHaveApplied?: true;
}

/** Counts a copy as claimed. Returns whether it was the last that was parked of its send. */
export function claimCopy({ unclaimed }: Copies, { message }: Parked): boolean {
  const name = sendNameOf(message);
  const left = (unclaimed.get(name) ?? 0) - 1;
  unclaimed.set(name, left);
  return left <= 0;
}

/** Whether a copy is parked at one of the record's forwarders, and would come the same way. One that an aggregate may have committed does not run again. */
export function hasCopyUpstream({ ways }: Copies, record: Parked, { stores = {} }: RoutingTable): boolean {
  const later = wayOf(record);
  return ways.some(({ hops, sendingAt, committers }) => {
    const isUpstream = hops !== later.hops && later.hops.startsWith(hops);
    return isUpstream && sendingAt === later.sendingAt && !committers.some((one) => own(stores, one));
  });
}

/** Finds the records of one key that have one id, with one listing. */
export class ParkedCopies {
  private listing?: Promise<Map<string, Copies>>;

  constructor(
    private readonly ports: StorePorts,
    private readonly group: string,
  ) {}

  /** It must be asked before any of the key's records is deleted or kept as discarded. */
  async of({ message, isDiscarded }: Parked): Promise<Copies> {
    this.listing ??= this.list();
    const byId = await this.listing;
    // An event is no copy of a command that has its id.
    const listed = message.event ? undefined : byId.get(message.id);
    // One that an earlier discard has kept is not listed, and must not count as one of those that are.
    if (listed && isDiscarded)
      return {
        ...listed,
        count: Infinity,
        unclaimed: new Map([...listed.unclaimed.keys()].map((name) => [name, Infinity])),
      };
    return listed ?? { count: 1, unclaimed: new Map(), ways: [], last: message };
  }

  async has(id: string): Promise<boolean> {
    this.listing ??= this.list();
    return (await this.listing).has(id);
  }

  /** The latest copy that is no longer parked. A stored result may name one that an earlier discard has taken. */
  async lastGone(record: Parked, stored: StoredResult | undefined): Promise<Copies['last']> {
    const { last } = await this.of(record);
    if (stored?.status !== 'parked' || !stored.only || !isAfter(stored.only, last)) return last;
    const newest = (await this.list()).get(record.message.id)?.last;
    return newest && isAfter(newest, last) ? last : stored.only;
  }

  private async list(): Promise<Map<string, Copies>> {
    const byId = new Map<string, Copies>();
    for await (const { value } of listParked(this.ports, this.group)) {
      const { message } = value;
      if (message.event || value.isDiscarded) continue;
      const { count = 0, last, unclaimed = new Map<string, number>(), ways = [] } = byId.get(message.id) ?? {};
      const name = sendNameOf(message);
      unclaimed.set(name, (unclaimed.get(name) ?? 0) + 1);
      ways.push(wayOf(value));
      const latest = last && !isAfter(message, last) ? last : copyOf(message);
      byId.set(message.id, { count: count + 1, unclaimed, ways, last: latest });
    }
    return byId;
  }
}
