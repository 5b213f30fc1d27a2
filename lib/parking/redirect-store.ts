import { eachAtOnce } from '../platform/async/locks';
import { read, single, write, type StorePorts } from '../platform/store/items';
import { REDIRECTS, type Parked, type Redirect } from '../protocol/parked';
import { PARTITIONS } from '../protocol/partitions';
import { redirectFor } from './redirects';
import { listParked, saveParked, unitsToRun } from './store';

const KEY = single(PARTITIONS.redirects);
const WRITES_AT_ONCE = 16;

export async function readRedirects(ports: StorePorts): Promise<readonly Redirect[]> {
  return (await read(ports, REDIRECTS, KEY))?.value.redirects ?? [];
}

/** One item holds them all, so that two operators cannot each add half of a cycle. */
export async function changeRedirects(
  ports: StorePorts,
  change: (redirects: readonly Redirect[]) => readonly Redirect[],
) {
  for (;;) {
    const stored = await read(ports, REDIRECTS, KEY);
    const redirects = change(stored?.value.redirects ?? []);
    if (await write(ports, REDIRECTS, KEY, { redirects }, { ifRev: stored?.rev ?? null })) return;
  }
}

/** A record with the destination that the redirects give it now. A discarded one must go where its store is. */
export function redirected(record: Parked, redirects: readonly Redirect[]): Parked {
  if (record.isDiscarded) return record;
  return { ...record, destination: redirectFor(redirects, record.chain, record.message.type)?.to };
}

/**
 * Applies the redirects to a chain that stands still, except for the record of one revision. Returns whether that
 * changed any record, and the write units that running the whole chain will take.
 */
export async function redirectChain(
  ports: StorePorts,
  redirects: readonly Redirect[],
  { group, chain }: Pick<Parked, 'group' | 'chain'>,
  exceptRev?: string,
): Promise<{ changed: boolean; units: number }> {
  const outcome = { changed: false, units: 0 };
  await eachAtOnce(listParked(ports, group, chain), WRITES_AT_ONCE, async (stored) => {
    const record = redirected(stored.value, redirects);
    outcome.units += unitsToRun(record);
    if (stored.rev === exceptRev || record.destination === stored.value.destination) return;
    outcome.changed = true;
    await saveParked(ports, record, stored);
  });
  return outcome;
}
