// npm run bench -- [PART...] [--runs N], or cost --json. With BENCH_PROFILE=FOLDER, workers write CPU profiles there.
import '../support/offline';
import { availableParallelism, cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { printTargets } from './harness/report';
import { endAll } from './harness/workers';
import { bundle } from './parts/bundle';
import { sending, startUp, synthesis } from './parts/commands';
import { webConsole } from './parts/console';
import { cost, steadyCost } from './parts/cost';
import { example } from './parts/example';
import { backlog, failover } from './parts/failover';
import { forwarding } from './parts/forwarding';
import { hotKey } from './parts/hot-key';
import { idCosts } from './parts/ids';
import { lone } from './parts/lone';
import { manyNodes } from './parts/many-nodes';
import { memory } from './parts/memory';
import { moving, parked } from './parts/operations';
import { packing, packingOnEmulators } from './parts/packing';
import { reads } from './parts/reads';
import { requests } from './parts/requests';
import { scale } from './parts/scale';
import { stateInFlatMemory, stateWithinQuotas } from './parts/state';
import { skewed, stateful } from './parts/stateful';
import { surge } from './parts/surge';
import { skipping } from './parts/test-context';
import { timers } from './parts/timers';
import { waiting } from './parts/waiting';

const PARTS = {
  forwarding,
  stateful,
  zipf: skewed,
  'hot-key': hotKey,
  ids: idCosts,
  packs: packing,
  'packs-emulated': packingOnEmulators,
  lone,
  requests,
  reads,
  scale,
  bundle,
  example,
  failover,
  nodes: manyNodes,
  backlog,
  'start-up': startUp,
  send: sending,
  parked,
  state: stateInFlatMemory,
  'state-quotas': stateWithinQuotas,
  move: moving,
  console: webConsole,
  synth: synthesis,
  'test-context': skipping,
  waiting,
  timers,
  memory,
  cost,
  steady: steadyCost,
  surge,
};

/** These run on the model's virtual time, so they can share the machine. */
const VIRTUAL = [
  'zipf',
  'hot-key',
  'ids',
  'packs',
  'reads',
  'state-quotas',
  'nodes',
  'waiting',
  'timers',
  'memory',
  'cost',
  'steady',
  'surge',
];

async function main(): Promise<void> {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: { runs: { type: 'string', default: '3' }, json: { type: 'boolean', default: false } },
  });
  const runs = Number(values.runs);
  const known = Object.keys(PARTS);
  const unknown = positionals.find((name) => !known.includes(name));
  if (unknown) throw new Error(`there is no part "${unknown}"; choose from ${known.join(', ')}`);
  if (!Number.isInteger(runs) || runs < 1) throw new Error(`--runs is ${values.runs}; give a whole number from 1`);

  const { json } = values;
  if (json && positionals.join() !== 'cost') throw new Error('only the part "cost" has --json; name it alone');

  const machine = `${availableParallelism()} × ${cpus()[0]?.model} (${process.arch})`;
  if (!json) console.log(`Node ${process.versions.node} on ${machine}; medians of ${runs}`);
  const chosen = positionals.length > 0 ? positionals : known;
  const runPart = async (name: string) => {
    const startedAt = performance.now();
    await PARTS[name]({ runs, json }).catch((error) => {
      console.error(`\n${name} FAILED:`, error);
      process.exitCode = 1;
    });
    console.error(`\n(${name} took ${Math.round((performance.now() - startedAt) / 1000)} s)`);
  };
  for (const name of chosen.filter((one) => !VIRTUAL.includes(one))) await runPart(name).then(endAll);
  await Promise.all(chosen.filter((one) => VIRTUAL.includes(one)).map(runPart));
  printTargets();
}

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
main().then(
  () => process.exit(),
  (error) => (console.error(error), process.exit(1)),
);
