// What must hold of a parked failure, and of a run that has come to rest.
import { idOf, isLoose } from '../../lib/parking/chain';
import { fromItem } from '../../lib/platform/store/items';
import type { Parked } from '../../lib/protocol/parked';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { RESULT } from '../../lib/protocol/results';
import { LEASE_SAFETY, TIMING } from '../../lib/protocol/timing';
import { stateIn } from '../model/inspector';
import { OPENING_BALANCE, OWN_PARTITION, sequelsOf, type Account } from './bank';
import { idWindowMsOf } from './plan';
import type { Simulation } from './simulation';

/** In a still run, how long a message may take that has no slow one of its own key before it. */
const PROMPT_MS = 2000;

/** And how much longer where another endpoint shares its key's state, and may have been given a turn. That takes two heartbeats. */
const TURN_MS = 2 * TIMING.heartbeatMs;

/** In a still run, how often a command may lose to another endpoint's commits before it has had its turn. */
const MOST_CALLS = 12;

/** The records that are parked although nothing of their key has failed. */
export function stuckRecords({ world }: Simulation): Parked[] {
  const records = world.inspect.parked();
  const failed = new Set(
    records.filter((one) => one.status === 'failed' && !isLoose(one.chain)).map((one) => one.group),
  );
  return records.filter(({ group, status }) => status !== 'failed' && !failed.has(group));
}

/** Whether a second copy of a gate's Credit has been parked, since the gates' forks had changed too much to be sure of that. */
export function isDoubtedCopy({ plan, ledger }: Simulation, record: Parked): boolean {
  return plan.gates && Boolean(record.error?.startsWith('PossibleCopy: a deploy') && ledger.dutyIn(record).applied);
}

/** A healthy command is parked as failed only for want of a handler or a node. Strays are loose, and hold nothing. */
export function checkFailure(sim: Simulation, record: Parked): void {
  const { plan, ledger, fleet, neglect, report } = sim;
  // An erasure orders its key's commands to be parked if they are backing off.
  if (ledger.erasedKeys.has(record.group)) return;
  if (neglect.excuses(record) || isDoubtedCopy(sim, record)) return;
  const duty = ledger.dutyIn(record);
  const { name, body } = duty;
  const { error = '', node = '' } = record.history.at(-1) ?? {};
  if (error.startsWith('BroughtBack') && record.message.forwards) {
    duty.wasBroughtBack = true;
    return void neglect.possibleCopies.add(idOf(record));
  }
  const isSlow = (body.ms ?? 0) > plan.node.handlerTimeoutMs * LEASE_SAFETY;
  const isBad = body.flaky || body.poison || fleet.broken.has(body.tag) || isSlow;
  const isUnserved = /^(NoHandler|NewerState|BadForward)/.test(error) || node.endsWith('-caretaker');
  // A store of the user's own is the user's code, so its failures are the command's.
  const isStoreDown = plan.store === 'own' && /^ServiceError|^TimeoutError: (load|save)/.test(error);
  // A Relay comes again, and the aggregate that the error names has indeed had it.
  const [, earlier] = /the aggregate "(gate.*)" has had a command with its id/.exec(error) ?? [];
  const isRerouted = earlier && sim.world.inspect.state(earlier, record.message.key)?.includes(body.tag);
  if (isRerouted) neglect.possibleCopies.add(idOf(record));
  if (!isLoose(record.chain) && !isBad && !isUnserved && !isStoreDown && !isRerouted)
    report('isolation', `the healthy ${name} is parked: ${error}`);
}

export function checkAllDone({ world, plan, ledger, report }: Simulation): void {
  const letters = world.inspect.letters();
  for (const duty of ledger.duties.values()) {
    if (!ledger.isDone(duty)) report('nothing is lost', `${duty.name} was never handled`);
    // A command that has committed makes its sends, although an operator has discarded it.
    if (duty.isExternal || duty.erased || (duty.discarded && !duty.applied)) continue;
    const isOwed = (sequel: string, at: number) =>
      !ledger.duties.has(sequel) && !ledger.erasedKeys.has(duty.body.to?.[at] ?? '');
    const unsent = !duty.rejected && sequelsOf(duty.body).find(isOwed);
    if (unsent) report('nothing is lost', `${unsent} was never sent`);
    if (!duty.reply || duty.discarded || plan.store === 'none') continue;
    const item = world.table.get({ pk: PARTITIONS.result + duty.key, sk: duty.id });
    const mailed = letters.find(({ key, id, ticket }) => key === duty.key && id === duty.id && !ticket)?.result;
    const status = (mailed ?? (item && fromItem(RESULT, item).value))?.status;
    // A result is kept for the window. After that, a request that is repeated learns only that it was applied.
    const mayHaveExpired = world.now - duty.acceptedAt > idWindowMsOf(plan);
    if (mayHaveExpired && (!status || (status === 'applied' && duty.applied))) continue;
    if (status !== (duty.rejected ? 'rejected' : 'handled'))
      report('exact state', `the result of ${duty.name} is ${status}`);
  }
}

/** Money leaves the bank only with a discarded credit, or with the transfer that would have sent it. */
export function checkBank({ world, plan, ledger, report }: Simulation): void {
  // An account that expires takes its money with it.
  if (plan.ttlMs) return;
  // An erased account takes its money with it. The journal still shows each command that is lost or applied twice.
  if (ledger.erasedKeys.size > 0) return;
  const items = world.table.scan(plan.store === 'own' ? OWN_PARTITION : PARTITIONS.state);
  const accounts: Account[] = items.filter(({ sk }) => sk === 'account').flatMap((item) => stateIn(item) ?? []);
  let surplus = accounts.reduce((sum, { balance, unit }) => sum + balance / unit - OPENING_BALANCE, 0);
  for (const { type, applied, discarded, body } of ledger.duties.values()) {
    if (type !== 'Transfer' || !applied) continue;
    for (const credit of sequelsOf(body).map((sequel) => ledger.duties.get(sequel))) {
      if (!credit?.applied && (credit ? credit.discarded : discarded)) surplus += body.amount!;
    }
  }
  if (surplus !== 0) report('exact state', `the bank's total is off by ${surplus}`);
}

/** Without a fault nothing is parked or handled twice, and without a change no key moves or waits for another. */
export function checkStickiness({ world, plan, ledger, coverage, report }: Simulation): void {
  if (plan.mood === 'rough') return;
  const streams = new Map<string, Set<string>>();
  // Without state, only a lane's owner knows that it has run a copy which a move then has routed again.
  const forgetful = plan.store === 'none' && coverage.met.has('generations') && coverage.met.has('handovers');
  const slowKeys = new Set([...ledger.duties.values()].filter(({ body }) => body.ms).map(({ key }) => key));
  for (const { endpoint, key, node } of world.calls) {
    streams.set(`${endpoint} ${key}`, (streams.get(`${endpoint} ${key}`) ?? new Set()).add(node));
  }
  for (const { id, type, key, endpoint, startedAt } of world.calls) {
    const duty = ledger.dutyOf({ id, type }, endpoint);
    // A command that is forwarded is handled once more, by the endpoint that it is forwarded to.
    const hops = 1 + Math.min(1, [...duty.sendings.values()][0]!.forwards);
    // Two endpoints that share a state can conflict, and the loser runs again.
    const shared = plan.store !== 'none' && plan.workers.filter((name) => streams.has(`${name} ${key}`)).length > 1;
    if (duty.streams.size > hops && !forgetful)
      report('stickiness', `${duty.name} ran at two endpoints, with no fault`);
    if (duty.calls > hops && !shared && !forgetful)
      report('stickiness', `${duty.name} ran ${duty.calls} times, with no fault`);
    if (plan.mood !== 'still') continue;
    if (duty.calls > MOST_CALLS) report('isolation', `${duty.name} ran ${duty.calls} times before it had its turn`);
    if (streams.get(`${endpoint} ${key}`)!.size > 1) report('stickiness', `${key} changed its node`);
    const waitedMs = Math.round(startedAt - duty.acceptedAt);
    if (waitedMs > PROMPT_MS + (shared ? TURN_MS : 0) && !slowKeys.has(key))
      report('isolation', `${duty.name} waited ${waitedMs} ms`);
  }
}
