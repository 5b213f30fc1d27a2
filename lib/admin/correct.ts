// A correction is of a command, and not of one record. Any other copy that ran with the old body would take the corrected one's
// place at an aggregate, and at a handler with none, what the two send could both count.
import { Ingress } from '../messaging/ingress';
import { endpointOf, idOf } from '../parking/chain';
import { isCopyOf, markCorrected } from '../parking/discard-marks';
import { isCommitting, mayRepeatAppliedCopy } from '../parking/discard-record';
import { listParked, messageOf, saveParked } from '../parking/store';
import type { Ports } from '../platform/ports';
import type { Stored } from '../platform/store/items';
import { unlessMissing } from '../platform/store/payloads';
import type { Actor } from '../protocol/audit';
import { lazyBody, typeOf } from '../protocol/entry';
import { lineageOf } from '../protocol/id-lineage';
import { digest } from '../protocol/json';
import { sendingAt } from '../protocol/lateness';
import { AWS_LIMITS } from '../protocol/limits';
import { messageBytes, type Message } from '../protocol/message';
import { checkText } from '../protocol/outgoing';
import type { Parked } from '../protocol/parked';
import { isRefused, refuse } from '../protocol/refusal';
import { idWindowMsAt } from '../routing/aggregates';
import { requireTable } from '../routing/table-store';
import { writeAudit } from './audit';
import { proofOfOwnRun, settledCommits, withoutSuperseded } from './discard';
import { failureOf, selectOne, type Failure, type Selection } from './failures';
import type { Outcome } from './refusals';

export interface Corrected extends Failure {
  /** It may have taken effect with its old body, as a discard would say. The new one does not replace what that did. */
  readonly mayHaveApplied?: true;
}

/** Changes with the body, so that a correction can be made on condition of the body that the operator has read. */
export const bodyRevision = (raw: string) => digest(raw);

/** Replaces the body of the one record that is selected, and of its parked copies, and keeps the original in the audit. */
export async function correctBody(
  ports: Ports,
  actor: Actor,
  selection: Selection,
  raw: string,
  ifRevision?: string,
): Promise<Outcome<Corrected>> {
  const stored = await selectOne(ports, selection);
  if (isRefused(stored)) return stored;
  const { value: table } = await requireTable(ports);
  if (await isCommitting({ ports, table }, stored.value)) return refuse({ code: 'changed-meanwhile' });
  const original = await messageOf(ports, stored.value);
  if (ifRevision !== undefined && ifRevision !== bodyRevision(original.raw))
    return refuse({ code: 'changed-meanwhile' });
  if (messageBytes({ ...original, body: checkText('the body', raw) }) > AWS_LIMITS.queueMessageBytes) {
    return refuse({ code: 'message-too-large', limitBytes: AWS_LIMITS.queueMessageBytes });
  }
  const whole = { ...stored.value, message: original };
  const commits = await settledCommits(ports, new Ingress(ports, table.deployment), table)(whole);
  const proofs = await commits.prove(whole);
  if (proofOfOwnRun(table, whole, await withoutSuperseded(ports, table, whole, proofs)))
    return refuse({ code: 'already-applied' });

  const corrections = (original.corrections ?? 0) + 1;
  const correct = async (record: Stored<Parked>, message: Message) => {
    await writeAudit(ports, actor, 'correct', { id: idOf(record.value) }, message);
    const value = { ...record.value, payload: undefined, message: { ...withBody(message, raw), corrections } };
    const saved = await saveParked(ports, value, record);
    if (saved) await markCorrected(ports, { ...value, message: { ...message, corrections } });
    return saved;
  };
  const saved = await correct(stored, original);
  if (!saved) return refuse({ code: 'changed-meanwhile' });
  let isInDoubt = Object.keys(proofs).length > 0 || (await mayRepeatAppliedCopy({ ports, table }, whole));
  for await (const [copy, message] of otherCopies(ports, whole, idWindowMsAt(table, endpointOf(whole)))) {
    const isCorrected = !(await isCommitting({ ports, table }, copy.value)) && (await correct(copy, message));
    isInDoubt ||= !isCorrected || copy.value.mayHaveCommitted === true;
  }
  return { ...failureOf(saved.value), mayHaveApplied: isInDoubt || undefined };
}

function withBody(message: Message, raw: string): Message {
  const scheduledRaw = message.tick?.repeat && (message.scheduledRaw ?? message.raw);
  // A message with no type may get one from its new body.
  return { ...message, raw, scheduledRaw, type: message.type || typeOf({}, lazyBody(raw)) };
}

async function* otherCopies(
  ports: Ports,
  record: Parked,
  idWindowMs: number,
): AsyncGenerator<[Stored<Parked>, Message]> {
  const { group, message: original } = record;
  for await (const other of listParked(ports, group)) {
    const { message: summary, isDiscarded } = other.value;
    // This spares the read of each large body that the key has parked.
    const mayBeCopy =
      lineageOf(summary.id).stem === lineageOf(original.id).stem || sendingAt(summary) === sendingAt(original);
    if (!mayBeCopy || isDiscarded || idOf(other.value) === idOf(record)) continue;
    const message = await messageOf(ports, other.value).catch(unlessMissing);
    if (message && isCopyOf(original, message, idWindowMs)) yield [other, message];
  }
}
