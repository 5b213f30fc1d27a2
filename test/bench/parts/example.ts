import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { readLease } from '../../../lib/cluster/lease-store';
import { setSeats } from '../../../lib/hosting/lambda/seat-store';
import { eachAtOnce } from '../../../lib/platform/async/locks';
import { HOOK_TYPES, unpackConfig } from '../../../lib/protocol/deploy-hook';
import { shiftEvent } from '../../../lib/protocol/seat';
import { TIMING } from '../../../lib/protocol/timing';
import { readState } from '../../../lib/state/store';
import { DESCRIPTORS, invoke, MB_PER_CPU, rationCpu, type Shift } from '../harness/lambda';
import { figure, printTable } from '../harness/report';
import { envOf } from '../harness/site';
import { Stage, until } from '../harness/stage';
import { makeCertificates } from '../harness/tls';
import { ROOT, scratch, startWorker } from '../harness/workers';
import { asMessage, bodyOf, deposits, fill } from '../workload';

const KEYS = 3000;
/** Under steady traffic each function has at least this many seats filled. Nothing scales here, since there is no Lambda to invoke. */
const STEADY_SEATS = 2;
const WORK_WITHIN_MS = 600_000;

/** Synthesizes the example as `cdk deploy` would, and returns its config and each seat's shift. */
function synthesizeExample() {
  const assembly = scratch('example');
  const args = ['synth', '--quiet', '--no-lookups', '--build', 'exit 0', '--output', assembly];
  execFileSync(process.execPath, [join(ROOT, 'node_modules/aws-cdk/bin/cdk'), ...args], { cwd: ROOT, stdio: 'pipe' });
  const { Resources } = JSON.parse(readFileSync(join(assembly, 'LanewayBank.template.json'), 'utf8'));
  const all = (type: string) =>
    Object.values(Resources).flatMap(({ Type, Properties }) => (Type === type ? Properties : []));
  const crews = all(HOOK_TYPES.shifts).map((crew) => {
    const { Code, MemorySize: memoryMb } = Resources[crew.functionName.Ref].Properties;
    const bundle = join(assembly, `asset.${Code.S3Key.replace(/\.zip$/, '')}`, 'index.js');
    const fixedSeats = Math.min(Number(crew.seats), STEADY_SEATS);
    return Array.from({ length: fixedSeats }, (_, at): Shift => ({
      bundle,
      memoryMb,
      event: shiftEvent({ ...crew, fixedSeats }, at + 1),
    }));
  });
  return { config: unpackConfig(all(HOOK_TYPES.deployment)[0].packedConfig), crews };
}

/** A shift at work over TLS. */
class RunningShift {
  private readonly invocation;
  private since;
  private descriptors = 0;

  constructor(
    readonly shift: Shift,
    env: object,
    onDecision: (decision: { kind: string; what: string }) => void,
  ) {
    this.invocation = invoke(shift, env);
    createInterface(this.invocation.child.stdout!).on('line', (line) => {
      if (line.includes('"decided"')) onDecision(JSON.parse(line));
    });
  }

  /** Waits until the bundle has loaded, since Lambda gives a whole CPU for that. */
  async limitCpu(): Promise<void> {
    this.since = { ...(await this.invocation.usage()), at: performance.now() };
    void rationCpu(this.invocation.child, this.shift.memoryMb / MB_PER_CPU);
  }

  async measure() {
    const { cpuUs, connections, descriptors, residentMb } = await this.invocation.usage();
    this.descriptors = Math.max(this.descriptors, descriptors);
    const cpuShare = (cpuUs - this.since.cpuUs) / 1000 / (performance.now() - this.since.at);
    return {
      ...this.shift.event,
      memoryMb: this.shift.memoryMb,
      cpuShare,
      connections,
      descriptors: this.descriptors,
      residentMb,
    };
  }
}

/**
 * Runs the example's own bundles at the sizes that it deploys, and has its nodes meet a backlog of distinct keys from a
 * cold start. Nothing is killed, so it fails if a node is declared dead or the lead changes hands.
 */
export async function example(): Promise<void> {
  const { config, crews } = synthesizeExample();
  const stage = await new Stage().open(config);
  const { rootFile, key, cert } = makeCertificates();
  const url = await startWorker().terminateTls(stage.address.url, key, cert);
  const env = { ...envOf('function', { ...stage.address, url }), NODE_EXTRA_CA_CERTS: rootFile };
  const decisions: { kind: string; what: string }[] = [];
  const start = (shift: Shift) => new RunningShift(shift, env, (decision) => decisions.push(decision));
  const decided = (kind: string) => decisions.filter((one) => one.kind === kind).map(({ what }) => what);
  for (const crew of crews) await setSeats(stage.ports, crew[0].event.crew, crew.length, 'release');

  const sent = deposits(KEYS, (index) => index);
  await fill(
    stage.ports,
    stage.entryUrl,
    sent.map((deposit) => asMessage(deposit)),
  );
  const routers = crews
    .flat()
    .filter(({ event }) => !event.endpoint)
    .map(start);
  await stage.untilEmpty([stage.entryUrl]);
  const nodes = crews
    .flat()
    .filter(({ event }) => event.endpoint)
    .map(start);
  const shifts = [...routers, ...nodes];
  await Promise.all(shifts.map((shift) => shift.limitCpu()));
  const startedAt = performance.now();

  const measure = () => Promise.all(shifts.map((shift) => shift.measure()));
  const expectHealth = async () => {
    assert.deepEqual(decided('node-dead'), [], 'healthy nodes were declared dead');
    assert.equal((await readLease(stage.ports))?.value.leaderTerm, 1, 'a healthy leader lost its lease');
  };
  // Each deposit passes through these in turn: as a command to `accounts`, and then as an event to `reports`.
  const { accounts, reports } = stage.address.deployment.laneUrls;
  const isWorkedOff = async () => {
    await Promise.all([measure(), sleep(1000)]);
    await expectHealth();
    for (const queue of [...accounts, stage.entryUrl, ...reports])
      if (await stage.ports.queues.depth(queue)) return false;
    return true;
  };
  try {
    await until('the backlog is worked off', isWorkedOff, WORK_WITHIN_MS);
  } finally {
    printTable(
      `The example's bundles over TLS: ${figure(KEYS)} keys in ${figure((performance.now() - startedAt) / 1000)} s`,
      ['Seat', 'MB', 'Share of a CPU used', 'Handshakes', `Descriptors, of ${figure(DESCRIPTORS)}`, 'Peak resident MB'],
      (await measure()).map(({ name, memoryMb, cpuShare, connections, descriptors, residentMb }) => [
        name,
        figure(memoryMb),
        `${figure(cpuShare * 100)}%`,
        ...[connections, descriptors, residentMb].map((value) => figure(value)),
      ]),
    );
  }
  await sleep(TIMING.silenceMs);
  await expectHealth();
  assert.equal(decided('node-joined').length, nodes.length, 'not every node was heard');
  for (const { name, memoryMb, residentMb } of await measure())
    assert.ok(residentMb < memoryMb, `${name} ran out of memory`);
  await eachAtOnce(sent, 16, async (deposit) => {
    const stateOf = async (name: string) =>
      JSON.parse((await readState(stage.ports, name, deposit.key))?.state ?? '{}');
    const { amount } = bodyOf(deposit);
    assert.deepEqual([(await stateOf('account')).balance, (await stateOf('report')).deposited], [amount, amount]);
  });
}
