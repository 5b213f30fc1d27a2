import assert from 'node:assert/strict';
import { sampleParked } from '../../../lib/parking/store';
import { eachAtOnce } from '../../../lib/platform/async/locks';
import { SMALL_HEAP, timeLaneway } from '../harness/cli';
import { Fleet } from '../harness/fleet';
import { storeParked } from '../harness/parked';
import { atMost, figure, printTable } from '../harness/report';
import { Stage, until } from '../harness/stage';
import { startWorker } from '../harness/workers';
import { asMessage, bank, bodyOf, deposits, fill, uniform, type Deposit } from '../workload';

const PARKED = [100, 5000, 50_000];
/** One failed command, and those that wait behind it. */
const PARKED_A_KEY = 10;

const secondsSince = (at: number) => figure((performance.now() - at) / 1000, 1);

async function listAndRetry(stage: Stage, count: number) {
  const sent = deposits(count, (index) => Math.floor(index / PARKED_A_KEY));
  await stage.open(bank());
  await eachAtOnce(sent, 16, (deposit) => storeParked(stage, { ...deposit, raw: JSON.stringify(bodyOf(deposit)) }));
  const [fleet, redrive] = [await new Fleet(stage).start(1), startWorker()];
  await redrive.startRedrive(stage.address);
  const list = await timeLaneway(stage.address, ['failures', '--json'], SMALL_HEAP);
  assert.equal(JSON.parse(list.stdout).length, count);
  const startedAt = performance.now();
  const retry = await timeLaneway(stage.address, ['retry', '--all'], SMALL_HEAP);
  await until('all have run', () => fleet.callsSince(0).length >= count, 600_000);
  await until('nothing is parked', async () => (await sampleParked(stage.ports, 1)).records.length === 0);
  const seconds = secondsSince(startedAt);
  assert.equal((await fleet.audit(sent)).length, count, 'retried commands ran twice');
  await Promise.all([fleet.end(), redrive.end()]);
  return { list, retry, seconds };
}

export async function parked(): Promise<void> {
  const stage = new Stage();
  const results = [];
  for (const count of PARKED) results.push(await listAndRetry(stage, count));
  const cell = ({ ms, residentMb }) => `${figure(ms / 1000, 1)} s, ${figure(residentMb)} MB`;
  printTable(
    'Listing and retrying parked commands, with peak resident memory',
    ['Parked', '`failures --json`', '`retry --all`', 'Until all have run'],
    results.map(({ list, retry, seconds }, at) => [figure(PARKED[at]), cell(list), cell(retry), `${seconds} s`]),
  );
  for (const command of ['list', 'retry']) {
    const [middle, large] = results.slice(1).map((result) => result[command].residentMb);
    atMost(`Ten times the parked commands: more memory to ${command}`, 20, 100 * (large / middle - 1), '%');
  }
}

const MOVED = [0, 10_000];
const MOVED_KEYS = 2000;

/** Half of the commands wait at the source when the move is made, and half follow it. */
async function moveBehind(stage: Stage, backlog: number): Promise<string[]> {
  const sent = uniform(2 * backlog, MOVED_KEYS);
  const send = (some: Deposit[]) =>
    fill(
      stage.ports,
      stage.entryUrl,
      some.map((one) => asMessage(one)),
    );
  await stage.open(bank(16, { endpoints: { accounts: {}, ledger: {} } }));
  const fleet = await new Fleet(stage, 1000).start(1);
  await fleet.addNode('ledger');
  await send(sent.slice(0, backlog));
  await stage.untilEmpty([stage.entryUrl]);
  const startedAt = performance.now();
  const { ms } = await timeLaneway(stage.address, ['move', 'Deposit', '--to', 'ledger']);
  await Promise.all([fleet.setHandlerMs(0), send(sent.slice(backlog))]);
  await stage.untilEmpty();
  const handled = secondsSince(startedAt);
  await stage.untilTable('the source is drained', ({ generations }) => generations.length === 1);
  const drained = secondsSince(startedAt);
  assert.equal((await fleet.audit(sent)).length, sent.length, 'moved commands ran twice');
  await fleet.end();
  return [figure(backlog), figure(ms / 1000, 1), backlog > 0 ? handled : '', drained];
}

export async function moving(): Promise<void> {
  const stage = new Stage();
  const rows = [];
  for (const backlog of MOVED) rows.push(await moveBehind(stage, backlog));
  printTable(
    'Moving a handler',
    ['Commands before the move, and after it', 'In force s', 'All handled s', 'Source drained s'],
    rows,
  );
}
