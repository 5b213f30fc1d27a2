import type { RawCommand } from '../../admin';
import { digest } from '../../protocol/json';
import { LIMITS } from '../../protocol/limits';
import { shorten } from '../../text/lines';
import { summarise, type Spool } from './spool';

const BUSY_KEYS_SHOWN = 5;

/** What the checks keep of a command that has an id. Hashes stand for what may be long. */
export type IdUse = readonly [line: number, keyHash: string, keyAndIdHash: string, contentsHash: string, key: string];

export interface LineProblem {
  readonly line: number;
  readonly problem: string;
}

export interface BusyKey {
  /** Shortened, for display. */
  readonly key: string;
  readonly ids: number;
}

/** 132 bits, which is ample against a false match, and keeps the temporary file small. */
const shortHash = (...parts: string[]) => digest(JSON.stringify(parts)).slice(0, 22);

export function idUseOf({ type, key, raw }: RawCommand, id: string, line: number): IdUse {
  return [line, shortHash(key), shortHash(key, id), shortHash(type, raw), shorten(key, 40)];
}

/**
 * The first lines that give a different command the key and id of an earlier line. Such a command would be taken for a
 * repeat, and dropped. The two may be any distance apart, since a node may remember more ids than it promises to.
 */
export async function findReusedIds(
  uses: Spool<IdUse>,
  most: number,
  describe: (firstLine: number) => string,
): Promise<LineProblem[]> {
  let found: LineProblem[] = [];
  await summarise<IdUse, { firstLine: number; contents: string; clashes: number[] }>(uses, {
    hashOf: ([, , keyAndId]) => keyAndId,
    fold(soFar, [line, , , contents]) {
      if (soFar && soFar.contents !== contents && soFar.clashes.length < most) soFar.clashes.push(line);
      return soFar ?? { firstLine: line, contents, clashes: [] };
    },
    onGroup({ firstLine, clashes }) {
      if (clashes.length === 0) return;
      const problem = describe(firstLine);
      found = firstProblems([...found, ...clashes.map((line) => ({ line, problem }))], most);
    },
  });
  return found;
}

export function firstProblems(problems: readonly LineProblem[], most: number): LineProblem[] {
  return problems.toSorted((a, b) => a.line - b.line).slice(0, most);
}

/** The busiest few of the keys that have more ids than a node is sure to remember. */
export async function findBusyKeys(uses: Spool<IdUse>): Promise<BusyKey[]> {
  const busy: BusyKey[] = [];
  await summarise<IdUse, BusyKey>(uses, {
    hashOf: ([, keyHash]) => keyHash,
    fold: (soFar, [, , , , key]) => ({ key, ids: (soFar?.ids ?? 0) + 1 }),
    onGroup(summary) {
      if (summary.ids > LIMITS.rememberedIds) busy.push(summary);
    },
  });
  return busy.sort((a, b) => b.ids - a.ids).slice(0, BUSY_KEYS_SHOWN);
}
