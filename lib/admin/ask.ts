import { announce } from '../cluster/heartbeat-sender';
import { sleep, within } from '../platform/async/time';
import type { Ports } from '../platform/ports';
import type { Actor } from '../protocol/audit';
import { parseRequestRefusal, refuse } from '../protocol/refusal';
import type { AdminRequest } from '../protocol/requests';
import { TIMING } from '../protocol/timing';
import { deleteRequest, storeRequest } from '../routing/request-store';
import { requireTable } from '../routing/table-store';
import { wakeRouter } from '../scaling/wake-router';
import { writeAudit } from './audit';
import type { Outcome } from './refusals';

/** Long enough for a standby to take over from a leader that has just died. */
const ANSWER_MS = 20_000;
const LOOK_EVERY_MS = 50;

export interface Granted {
  /** The generation that was current once the request had been applied. */
  readonly generation: number;
}

/** Has the leader apply a request, and resolves once it is in force. */
export async function ask(ports: Ports, actor: Actor, request: AdminRequest): Promise<Outcome<Granted>> {
  const { clock } = ports;
  let stored = await requireTable(ports);
  const { kind, ...details } = request;
  await writeAudit(ports, actor, kind, details);
  const id = await storeRequest(ports, request);
  // The announcement only saves time: the leader also looks for requests every few seconds.
  await within(clock, 1000, announce(ports, stored.value.deployment.controlTopicArn, { kind: 'request' }));
  // The request is stored, so if this fails the leader finds it anyway, or else the next tick does.
  if (stored.value.scale) await within(clock, 1000, wakeRouter(ports, stored.value.deployment));
  for (const deadline = clock.now() + ANSWER_MS; clock.now() < deadline; await sleep(clock, LOOK_EVERY_MS)) {
    stored = await requireTable(ports, stored);
    const outcome = stored.value.outcomes.find((one) => one.id === id);
    if (!outcome) continue;
    if (outcome.refusal)
      return refuse(parseRequestRefusal(outcome.refusalData) ?? { code: 'other', text: outcome.refusal });
    // After one lease, every node has either read what it must do or lost the right to work its lanes.
    if (kind === 'pause' || kind === 'reload') await sleep(clock, TIMING.nodeLeaseMs);
    return { generation: outcome.generation };
  }
  await deleteRequest(ports, id);
  return refuse({ code: 'no-leader', waitedMs: ANSWER_MS });
}
