import type { Ingress } from '../messaging/ingress';
import type { StorePorts } from '../platform/store/items';
import type { Signal } from '../protocol/entry';
import { own } from '../protocol/json';
import type { RoutingTable, Succession } from '../protocol/routing-table';
import { mayRun, runnerOf } from './chain';
import { readChain, readNext, readPredecessors } from './store';

/** Has `endpoint` run what a key has parked in `chain`. It travels through the entry queue, as a command does. */
export type Wake = Extract<Signal, { kind: 'wake' }>;

/**
 * Which of a key's chains can go on after one of them has changed, and which endpoint must be woken for each. Besides
 * the changed chain, those are the chains at the endpoints to which its types have moved, since they wait for it.
 *
 * Whoever changes a chain calls this afterwards. The reads are consistent, so of two writers that race, at least the
 * later one sees both writes and wakes the chain.
 */
export async function dueWakes(
  ports: StorePorts,
  successions: readonly Succession[],
  group: string,
  changed: string,
): Promise<Wake[]> {
  const chains = [changed, ...successions.filter(({ from }) => from === changed).map(({ to }) => to)];
  const wakes = chains.map(async (chain): Promise<Wake[]> => {
    const [head] = await readNext(ports, group, chain, 1);
    if (!head || head.value.status === 'failed') return [];
    const due = mayRun(head.value, await readPredecessors(ports, successions, group, chain));
    return due ? [{ kind: 'wake', endpoint: runnerOf(head.value), chain }] : [];
  });
  return (await Promise.all(wakes)).flat();
}

/**
 * Whether a chain stands behind a failure, is being run, or is `stranded`: it has no failed record and cannot run now. Destinations
 * can be changed without a race only while it is not being run.
 */
export async function motionOf(
  ports: StorePorts,
  { abilities, paused, successions }: RoutingTable,
  group: string,
  chain: string,
): Promise<'stopped' | 'running' | 'stranded'> {
  const [head] = await readChain(ports, group, chain, 1);
  if (!head || head.value.status === 'failed') return 'stopped';
  const runner = runnerOf(head.value);
  if (!own(abilities, runner) || paused.includes(runner)) return 'stranded';
  return mayRun(head.value, await readPredecessors(ports, successions, group, chain)) ? 'running' : 'stranded';
}

/** Sends the wakes that are due after a change to a chain. */
export async function wakeDueChains(
  ports: StorePorts,
  ingress: Ingress,
  successions: readonly Succession[],
  group: string,
  changed: string,
): Promise<void> {
  const wakes = await dueWakes(ports, successions, group, changed);
  await Promise.all(wakes.map((wake) => ingress.signal(group, wake)));
}
