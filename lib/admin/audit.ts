import type { Ports } from '../platform/ports';
import { readItems, write, type StorePorts } from '../platform/store/items';
import { Pace, withPacedPuts } from '../platform/store/pace';
import { INLINE_BYTES, readPayload, storePayload, unlessMissing } from '../platform/store/payloads';
import { AUDIT_RECORD, type Actor, type AuditRecord } from '../protocol/audit';
import { AWS_LIMITS } from '../protocol/limits';
import { messageBytes, STORED_MESSAGE, type Message } from '../protocol/message';
import { PARTITIONS } from '../protocol/partitions';
import { DAY_MS } from '../protocol/timing';
import { readDeployment } from '../routing/deployment-store';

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

/** Newest first. */
export async function* listAudit(ports: StorePorts): AsyncGenerator<AuditEntry> {
  for await (const { data, expiresAt = Infinity } of readItems(ports, PARTITIONS.audit, {
    descending: true,
    limit: 200,
  })) {
    // DynamoDB takes up to days to delete an expired item.
    if (expiresAt * 1000 <= ports.clock.wall()) continue;
    const { original, ...record } = AUDIT_RECORD.decode(data);
    const isStoredApart = typeof original === 'string';
    yield {
      ...record,
      original: isStoredApart ? await readPayload(ports, STORED_MESSAGE, original).catch(unlessMissing) : original,
    };
  }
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
