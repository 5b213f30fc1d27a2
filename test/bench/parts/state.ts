import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { SMALL_HEAP, timeLaneway } from '../harness/cli';
import { atMost, figure, printTable } from '../harness/report';
import { Stage } from '../harness/stage';
import { scratch, startWorker } from '../harness/workers';
import { accountOf } from '../jobs/state';
import { bank } from '../workload';

const COUNTS = [10_000, 100_000];

const lineOf = ({ key, version, state }) => `{"key":"${key}","version":${version},"state":${state}}\n`;

async function roundTrip(stage: Stage, count: number) {
  const [file, text] = [
    scratch('states.jsonl'),
    Array.from({ length: count }, (_, n) => lineOf(accountOf(n))).join(''),
  ];
  writeFileSync(file, text);
  await stage.open(bank());
  const imported = await timeLaneway(stage.address, ['state', 'import', 'account', file], SMALL_HEAP);
  const exported = await timeLaneway(stage.address, ['state', 'export', 'account'], SMALL_HEAP);
  assert.ok(exported.stdout === text, 'the export differs from what was imported');
  return { import: imported, export: exported };
}

/** The command itself, on the emulators. */
export async function stateInFlatMemory(): Promise<void> {
  const stage = new Stage();
  const results = [];
  for (const count of COUNTS) results.push(await roundTrip(stage, count));
  const cell = ({ ms, residentMb }) => `${figure(ms / 1000, 1)} s, ${figure(residentMb)} MB`;
  printTable(
    'Importing and exporting state, with peak resident memory',
    ['Aggregates', '`state import`', '`state export`'],
    results.map((result, at) => [figure(COUNTS[at]), cell(result.import), cell(result.export)]),
  );
  for (const command of ['import', 'export']) {
    const [few, many] = results.map((result) => result[command].residentMb);
    atMost(`Ten times the aggregates: more memory to ${command}`, 20, 100 * (many / few - 1), '%');
  }
}

export async function stateWithinQuotas(): Promise<void> {
  const worker = startWorker();
  const results = Object.entries(await worker.stateWithinQuotas(COUNTS[1]).finally(worker.end));
  printTable(
    `${figure(COUNTS[1])} aggregates, on the model`,
    ['Operation', 'Seconds', 'Read units', 'Write units', 'Throttled calls', "Other keys' delay, 99th percentile ms"],
    results.map(([name, figures]) => [name, ...Object.values(figures).map((value) => figure(value))]),
  );
  for (const [name, { throttled }] of results) atMost(`State, ${name}: throttled calls`, 0, throttled);
}
