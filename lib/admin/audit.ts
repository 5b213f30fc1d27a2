import type { Item, Ports } from '../platform/ports';
import { readItems, write, type StorePorts } from '../platform/store/items';
import { Pace, withPacedPuts } from '../platform/store/pace';
import { INLINE_BYTES, readPayload, storePayload, unlessMissing } from '../platform/store/payloads';
import { AUDIT_RECORD, type Actor, type AuditRecord } from '../protocol/audit';
import { AWS_LIMITS } from '../protocol/limits';
import { messageBytes, STORED_MESSAGE, type Message } from '../protocol/message';
import { PARTITIONS } from '../protocol/partitions';
import { DAY_MS } from '../protocol/timing';
import { readDeployment } from '../routing/deployment-store';
import { cutPage, RECORDS_A_STEP, type Page, type PageRequest } from './pages';

type AuditWriter = (action: string, details: object, message?: Message) => Promise<void>;

/** For an operation that writes many records. It keeps to a pace, and reads the config's retention once. */
export function openAudit(unpaced: Ports, actor: Actor): AuditWriter {
  const ports = withPacedPuts(unpaced, PARTITIONS.audit);
  let deployment: ReturnType<typeof readDeployment> | undefined;
  return async (action, details, message) => {
    const { auditRetentionDays } = (await (deployment ??= readDeployment(ports))).config;
    const keepMs = auditRetentionDays && auditRetentionDays * DAY_MS;
    const at = Math.floor(ports.clock.wall());
    const large = message && messageBytes({ ...message, body: message.raw + message.type }) > INLINE_BYTES;
    const record: AuditRecord = {
      ...actor,
      at,
      action,
      details: { ...details },
      original: large ? await storePayload(ports, STORED_MESSAGE, message, keepMs) : message,
    };
    await write(ports, AUDIT_RECORD, { pk: PARTITIONS.audit, sk: `${at} ${ports.newId()}` }, record, { keepMs });
  };
}

/** Call this before making the change, so that no change goes unrecorded. */
export function writeAudit(ports: Ports, actor: Actor, ...record: Parameters<AuditWriter>): Promise<void> {
  return openAudit(ports, actor)(...record);
}

export interface AuditEntry extends Omit<AuditRecord, 'original'> {
  /** The message that was discarded or corrected. For a state that was replaced, `raw` is that state. */
  readonly original?: Message;
}

/** An entry in a list. Its original can be as large as a message, so that is read only when it is asked for. */
export interface AuditLine extends Omit<AuditRecord, 'original'> {
  readonly id: string;
}

/** DynamoDB takes up to days to delete an expired item. */
const isKept = ({ clock }: StorePorts, { expiresAt = Infinity }: Item) => expiresAt * 1000 > clock.wall();

async function entryOf(ports: StorePorts, { data }: Item): Promise<AuditEntry> {
  const { original, ...record } = AUDIT_RECORD.decode(data);
  const isStoredApart = typeof original === 'string';
  return {
    ...record,
    original: isStoredApart ? await readPayload(ports, STORED_MESSAGE, original).catch(unlessMissing) : original,
  };
}

/** Newest first. */
export async function* listAudit(ports: StorePorts): AsyncGenerator<AuditEntry> {
  for await (const item of readItems(ports, PARTITIONS.audit, { descending: true, limit: 200 })) {
    if (isKept(ports, item)) yield await entryOf(ports, item);
  }
}

export async function readAuditEntry(ports: StorePorts, id: string): Promise<AuditEntry | undefined> {
  const item = await ports.store.get({ pk: PARTITIONS.audit, sk: id });
  return item && isKept(ports, item) ? entryOf(ports, item) : undefined;
}

/** Newest first. `search` is text, in either case, that is in the name, the action, the reason or a detail. */
export async function pageAudit(
  ports: StorePorts,
  search: string | undefined,
  { after, limit }: PageRequest,
): Promise<Page<AuditLine>> {
  const query = { descending: true, after, limit: search ? RECORDS_A_STEP : limit + 1 };
  const { items, next } = await ports.store.query(PARTITIONS.audit, query);
  const lines = items
    .filter((item) => isKept(ports, item))
    .map(({ sk: id, data }) => {
      const { original, ...record } = AUDIT_RECORD.decode(data);
      return { ...record, id };
    })
    .filter(({ who, action, reason, details }) =>
      [who, action, reason, ...Object.values(details)]
        .join('\n')
        .toLowerCase()
        .includes(search?.toLowerCase() ?? ''),
    );
  return cutPage(lines, limit, ({ id }) => id, { next, read: items.length });
}

/** Takes the body and the error out of each record that `isErased` picks, and keeps who did what. Returns how many. */
export async function eraseFromAudit(ports: StorePorts, isErased: (record: AuditRecord) => boolean): Promise<number> {
  // The records share one partition, which others write to meanwhile.
  const pace = new Pace(ports.clock);
  let count = 0;
  for await (const item of readItems(ports, PARTITIONS.audit)) {
    await pace.spend(item.data.length / AWS_LIMITS.readUnitBytes);
    const record = AUDIT_RECORD.decode(item.data);
    const { error, ...details } = record.details;
    if ((record.original ?? error) === undefined || !isErased(record)) continue;
    const data = AUDIT_RECORD.encode({ ...record, details: { ...details, erased: true }, original: undefined });
    await ports.store.put({ ...item, rev: ports.newId(), data });
    count++;
  }
  return count;
}
