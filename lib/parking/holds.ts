import { own } from '../protocol/json';
import type { Parked } from '../protocol/parked';
import { currentGeneration, type RoutingTable } from '../protocol/routing-table';
import { receives } from '../routing/moves';
import { namedTypes, typeMatches } from '../routing/rules';
import { arrivalOf, isHeld, type Predecessor } from './chain';

/** Why a key's messages do not run at an endpoint. */
export interface Hold {
  /** The record that they wait for, or one of several. It may be parked at an endpoint from which types have moved here. */
  readonly record: Parked;
  /** The types or prefixes that wait. Omitted: all of them. */
  readonly types?: readonly string[];
}

/**
 * What a new message of a key would wait for at an endpoint, by the same rules that the endpoint's nodes follow.
 * `heads` has the first record of each of the key's chains. Loose records hold nothing, and are never looked at.
 */
export function holdAt(table: RoutingTable, endpoint: string, heads: ReadonlyMap<string, Parked>): Hold | undefined {
  const predecessors = table.successions.flatMap((succession): Predecessor[] => {
    const head = heads.get(succession.from);
    return head && succession.to === endpoint ? [{ succession, head }] : [];
  });
  const first = heads.get(endpoint);
  if (first) {
    const awaited = predecessors.find((one) => isHeld(arrivalOf(first), undefined, [one]));
    return { record: first.status !== 'failed' && awaited ? awaited.head : first };
  }

  const { rules } = currentGeneration(table);
  // An external queue has no nodes to hold anything back.
  if (!own(rules.lanes, endpoint)) return undefined;
  const holds = predecessors.map((predecessor) => {
    const { head, succession } = predecessor;
    const sentNow = (type: string) => ({
      ...arrivalOf(head),
      generation: Infinity,
      message: { ...head.message, type },
    });
    const waits = (type: string) => receives(rules, endpoint, type) && isHeld(sentNow(type), undefined, [predecessor]);
    const whole = succession.types.filter(waits);
    // A prefix may have moved here of which the rules now send only some types.
    const isCovered = (type: string) => whole.some((pattern) => typeMatches(pattern, type));
    return { record: head, types: [...whole, ...namedTypes(rules).filter((type) => waits(type) && !isCovered(type))] };
  });
  const holder = holds.find(({ types }) => types.length > 0);
  return holder && { record: holder.record, types: [...new Set(holds.flatMap(({ types }) => types))] };
}
