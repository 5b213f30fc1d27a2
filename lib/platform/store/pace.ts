import { retrying } from '../async/retry';
import { sleep } from '../async/time';
import type { Clock, Item, Ports } from '../ports';

/**
 * DynamoDB gives a partition key 1,000 write units a second. All parked records share one key, and so do all audit
 * records, so work in bulk keeps to half of that and leaves the rest to commands that are failing now.
 */
const BULK_UNITS_PER_SECOND = 500;
const WRITE_UNIT_BYTES = 1024;
/** A revision and the attributes' names count towards an item's size. */
const OVERHEAD_BYTES = 64;
/** Time that has gone unused is made up for only this far back, so a pause earns no burst. */
const CATCH_UP_MS = 100;
/** The waits between this many tries add up to a few seconds, on top of the SDK's own. */
const BULK_TRIES = 8;

type Sized = Pick<Item, 'pk' | 'sk' | 'data' | 'blob'>;

export function itemBytes({ pk, sk, data, blob }: Sized): number {
  return Buffer.byteLength(pk + sk + data) + (blob?.length ?? 0) + OVERHEAD_BYTES;
}

/** What one write or delete of an item costs. */
export function writeUnits(item: Sized): number {
  return Math.ceil(itemBytes(item) / WRITE_UNIT_BYTES);
}

/** Spreads bulk work on one partition over time. */
export class Pace {
  /** When everything so far will have been paid for. */
  private paidAt = -Infinity;

  constructor(
    private readonly clock: Clock,
    private readonly unitsPerSecond = BULK_UNITS_PER_SECOND,
  ) {}

  /** When work that is added now may begin. */
  get nextAt(): number {
    return Math.max(this.paidAt, this.clock.now() - CATCH_UP_MS);
  }

  /** Waits until the earlier work is paid for. These units hold up only the work that comes after them. */
  async spend(units: number): Promise<void> {
    const { nextAt } = this;
    this.paidAt = nextAt + (1000 * units) / this.unitsPerSecond;
    if (nextAt > this.clock.now()) await sleep(this.clock, nextAt - this.clock.now());
  }
}

/** Ports on which each put to one partition first waits for its turn. */
export function withPacedPuts(ports: Ports, pk: string, pace: Pick<Pace, 'spend'> = new Pace(ports.clock)): Ports {
  const put: Ports['store']['put'] = async (item, ifRev) => {
    if (item.pk === pk) await pace.spend(writeUnits(item));
    return ports.store.put(item, ifRev);
  };
  return { ...ports, store: { ...ports.store, put } };
}

/**
 * Ports for long work that nobody should notice. All their writes together keep to one pace, and a call that fails in a
 * way that may pass is made again.
 */
export function forBulkWork(ports: Ports, writeUnitsPerSecond?: number): Ports {
  const { store } = ports;
  const pace = new Pace(ports.clock, writeUnitsPerSecond);
  const patiently = <T>(call: () => Promise<T>) => retrying(ports, BULK_TRIES, call);
  return {
    ...ports,
    store: {
      get: (key) => patiently(() => store.get(key)),
      query: (pk, query) => patiently(() => store.query(pk, query)),
      scan: (scan) => patiently(() => store.scan(scan)),
      put: (item, ifRev) => pace.spend(writeUnits(item)).then(() => patiently(() => store.put(item, ifRev))),
      delete: (key, ifRev) => pace.spend(1).then(() => patiently(() => store.delete(key, ifRev))),
    },
  };
}
