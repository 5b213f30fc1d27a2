// A correction is of a command, and not of one record. Any other copy that ran with the old body would take the corrected one's
// place at an aggregate, and at a handler with none, what the two send could both count.
import { Ingress } from '../messaging/ingress';
import { endpointOf, idOf } from '../parking/chain';
import { firstBodyOf, isCopyOf, mayBeCopyOf } from '../parking/corrected-copies';
import { markCorrected } from '../parking/discard-marks';
import { isCommitting, mayRepeatAppliedCopy } from '../parking/discard-record';
import { listParked, messageOf, saveParked } from '../parking/store';
import type { Ports } from '../platform/ports';
import type { Stored } from '../platform/store/items';
import { unlessMissing } from '../platform/store/payloads';
import type { Actor } from '../protocol/audit';
import { lazyBody, typeOf } from '../protocol/entry';
import { digest, own } from '../protocol/json';
import { AWS_LIMITS } from '../protocol/limits';
import { messageBytes, type Message } from '../protocol/message';
import { checkText } from '../protocol/outgoing';
import type { Parked } from '../protocol/parked';
import { isRefused, refuse } from '../protocol/refusal';
import { hasCurrentProtocol } from '../protocol/version';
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

  const correct = async (record: Stored<Parked>, message: Message) => {
    await writeAudit(ports, actor, 'correct', { id: idOf(record.value) }, message);
    const corrections = Math.max(original.corrections ?? 0, message.corrections ?? 0) + 1;
    const value = { ...record.value, payload: undefined, message: { ...withBody(message, raw), corrections } };
    const saved = await saveParked(ports, value, record);
    // A node of the first release may store the record again without its count, and the mark would then drop it.
    if (saved && hasCurrentProtocol(table))
      await markCorrected(ports, { ...value, message: { ...message, corrections } });
    return saved;
  };
  const saved = await correct(stored, original);
  if (!saved) return refuse({ code: 'changed-meanwhile' });
  let isInDoubt = Object.keys(proofs).length > 0 || (await mayRepeatAppliedCopy({ ports, table }, whole));
  for await (const [copy, message] of candidatesFor(ports, whole)) {
    const endpoint = endpointOf(copy.value);
    const isCopy = isCopyOf(original, message, idWindowMsAt(table, endpoint));
    if (!isCopy) continue;
    const hasAggregate = own(table.stores ?? {}, endpoint ?? '') !== undefined;
    // A forwarder has had the old body, and would send or fork anew for another.
    const isUpstream = endpoint !== endpointOf(whole) && (message.forwards ?? 0) < (original.forwards ?? 0);
    const isSure = !isUpstream && (isCopy === true || (isCopy === 'to an aggregate' && hasAggregate));
    const isCorrected = isSure && !(await isCommitting({ ports, table }, copy.value)) && (await correct(copy, message));
    isInDoubt ||= !isCorrected || copy.value.mayHaveCommitted === true;
  }
  return { ...failureOf(saved.value), mayHaveApplied: isInDoubt || undefined };
}

function withBody(message: Message, raw: string): Message {
  const scheduledRaw = message.tick?.repeat && (message.scheduledRaw ?? message.raw);
  // A message with no type may get one from its new body.
  return {
    ...message,
    raw,
    scheduledRaw,
    firstBody: firstBodyOf(message),
    type: message.type || typeOf({}, lazyBody(raw)),
  };
}

async function* candidatesFor(ports: Ports, record: Parked): AsyncGenerator<[Stored<Parked>, Message]> {
  for await (const other of listParked(ports, record.group)) {
    const { value } = other;
    if (value.isDiscarded || idOf(value) === idOf(record) || !mayBeCopyOf(record.message, value.message)) continue;
    const message = await messageOf(ports, value).catch(unlessMissing);
    if (message) yield [other, message];
  }
}
