// A record can stay parked for ever, and what shows that its command was applied cannot: rows, pages of ids and outboxes
// expire, at its own key and at the keys that it has sent to. So once a day the routers go through the parked records. For
// each that an aggregate has applied, they send what the commit may have left unsent, and copy the proof into the record.
// They cannot read a store of the user's own, so for that they keep the outbox until a node can.
import { Ingress } from '../messaging/ingress';
import { arrivalOf } from '../parking/chain';
import { hasMark } from '../parking/discard-marks';
import { deleteDiscarded, messageOf, pageParked, saveParked } from '../parking/store';
import { eachAtOnce } from '../platform/async/locks';
import { warnSparingly } from '../platform/async/loop';
import type { Ports } from '../platform/ports';
import { read, single, write, type Stored } from '../platform/store/items';
import { unlessMissing } from '../platform/store/payloads';
import { PROOF_ROUND, type Parked } from '../protocol/parked';
import { PARTITIONS } from '../protocol/partitions';
import type { RoutingTable } from '../protocol/routing-table';
import { DAY_MS } from '../protocol/timing';
import { formerPlacesOf, streamOf } from '../state/bookkeeping';
import { prolongOutboxes } from '../state/outbox-index';
import { EarlierCommits } from './earlier-commits';

const PAGE = 200;
const KEYS_AT_ONCE = 8;

/** No message group has a space in it, so this is no key's partition. */
const ROUND_KEY = single(`${PARTITIONS.note} proofs`);

/** Takes the day's round one page further, unless it is done. Call it with each sweep of the parked records. It never rejects. */
export async function keepProofs(ports: Ports, table: RoutingTable, swept: readonly Stored<Parked>[]): Promise<void> {
  const now = ports.clock.wall();
  // A younger record is left alone, since an operator may be working on it.
  const isOld = ({ value }: Stored<Parked>) => now - value.parkedAt > DAY_MS;
  const warn = (error: unknown) => warnSparingly(ports, 'check whether parked commands were applied', error);
  if (!swept.some(isOld)) return;
  try {
    const { after, endedAt } = (await read(ports, PROOF_ROUND, ROUND_KEY))?.value ?? {};
    if (endedAt !== undefined && Math.abs(now - endedAt) < DAY_MS) return;
    const { records, next } = await readFullPage(ports, after);
    const byKey = new Map<string, Stored<Parked>[]>();
    for (const stored of records.filter(isOld))
      byKey.set(stored.value.group, [...(byKey.get(stored.value.group) ?? []), stored]);
    const ingress = new Ingress(ports, table.deployment);
    await eachAtOnce(byKey.values(), KEYS_AT_ONCE, async (ofKey) => {
      const commits = new EarlierCommits(ports, ingress, table);
      for (const stored of ofKey) await keepProof(ports, commits, stored).catch(warn);
    });
    await write(ports, PROOF_ROUND, ROUND_KEY, next === undefined ? { endedAt: now } : { after: next });
  } catch (error) {
    warn(error);
  }
}

/** DynamoDB may end a page early, and the next sweep is a minute away. */
async function readFullPage(ports: Ports, after?: string) {
  const records: Stored<Parked>[] = [];
  let next = after;
  do {
    const page = await pageParked(ports, PAGE - records.length, next);
    records.push(...page.records);
    next = page.next;
  } while (next !== undefined && records.length < PAGE);
  return { records, next };
}

async function keepProof(ports: Ports, commits: EarlierCommits, stored: Stored<Parked>): Promise<void> {
  const { value: record } = stored;
  // A write that lands late can bring back a discarded record, and the mark that keeps it from running expires too.
  if (!record.isDiscarded && (await hasMark(ports, record.group, arrivalOf(record), true)))
    return deleteDiscarded(ports, stored);
  const message = await messageOf(ports, record).catch(unlessMissing);
  if (!message) return;
  const arrival = arrivalOf({ ...record, message });
  for (const place of [arrival, ...formerPlacesOf(arrival)])
    await prolongOutboxes(ports, { group: record.group, stream: streamOf(place), position: place.message });
  const proofs = await commits.prove({ ...record, message });
  if (JSON.stringify(proofs) !== JSON.stringify(message.proofs ?? {}))
    await saveParked(ports, { ...record, message: { ...record.message, proofs } }, stored);
}
