import { isRecord, own } from '../protocol/json';
import { LIMITS } from '../protocol/limits';
import { compileMatcher, isBareOperator, type Test } from './matchers';

type Path = readonly (string | number)[];
export type ReportProblem = (path: Path, problem: string) => void;

/** More dots than any real name has. Matching recurses once for each. */
const MOST_NAME_PARTS = 100;

/**
 * What a pattern asks of one object. As in EventBridge, "a.b" is the field b of a, in a pattern and in a body alike. So
 * a name is split at its dots, and both spellings lead to the same branch.
 */
interface Branch {
  /** Tests of the object's own value, for a field that the pattern gives alternatives. All must hold. */
  readonly tests: ((leaves: readonly unknown[]) => boolean)[];
  readonly fields: Map<string, Branch>;
  /** For each "$or", its patterns. */
  readonly choices: Branch[][];
}

/** Where a branch's fields may be in a body: in this object, under names that begin with `prefix`. */
interface Place {
  readonly object: Record<string, unknown>;
  readonly prefix: string;
}

const newBranch = (): Branch => ({ tests: [], fields: new Map(), choices: [] });

/**
 * Turns a pattern into a test of a parsed body. Whatever is wrong with the pattern goes to `report`. A router gives none,
 * since a stored pattern must go on working under a release that would refuse it in a config.
 */
export function compilePattern(pattern: unknown, report: ReportProblem = () => {}): Test {
  const root = addPattern(newBranch(), pattern, report, []);
  return (body) => matchesWithin(root, [body], []);
}

function addPattern(branch: Branch, pattern: unknown, report: ReportProblem, path: Path): Branch {
  const refuse = (where: Path, problem: string) => {
    report(where, problem);
    branch.choices.push([]);
    return branch;
  };
  if (!isRecord(pattern) || Object.keys(pattern).length === 0)
    return refuse(path, 'must be an object with at least one field, such as { "region": ["eu"] }');
  if (path.filter((step) => typeof step === 'string').length >= LIMITS.patternDepth)
    return refuse(path, `is nested more than ${LIMITS.patternDepth} deep; match on a shallower field`);

  for (const [field, rule] of Object.entries(pattern)) {
    const here = [...path, field];
    const parts = field.split('.');
    if (isBareOperator(field, rule)) report(here, `is an operator, so it belongs in a list: [{ "${field}": ... }]`);
    if (parts.length > MOST_NAME_PARTS) {
      refuse(here, `has more than ${MOST_NAME_PARTS} parts; match on a shallower field`);
    } else if (field === '$or' && Array.isArray(rule) && rule.length > 0) {
      branch.choices.push(rule.map((one, index) => addPattern(newBranch(), one, report, [...here, index])));
    } else if (isRecord(rule)) {
      addPattern(parts.reduce(branchOf, branch), rule, report, here);
    } else {
      parts.reduce(branchOf, branch).tests.push(compileAlternatives(rule, report, here));
    }
  }
  return branch;
}

function branchOf({ fields }: Branch, name: string): Branch {
  const branch = fields.get(name) ?? newBranch();
  fields.set(name, branch);
  return branch;
}

function compileAlternatives(rule: unknown, report: ReportProblem, path: Path): Branch['tests'][number] {
  if (!Array.isArray(rule) || rule.length === 0) {
    const example = Array.isArray(rule) ? '"eu"' : JSON.stringify(rule);
    report(path, `must be a list of one or more alternatives, such as [${example}]`);
    return () => false;
  }
  const tests = rule.map((matcher, index) => compileMatcher(matcher, (problem) => report([...path, index], problem)));
  return (leaves) => (leaves.length > 0 ? leaves : [undefined]).some((leaf) => tests.some((test) => test(leaf)));
}

/** Whether one of a field's values has what a branch asks. Where the body has a list, one element must have it all. */
function matchesWithin(branch: Branch, values: readonly unknown[], dotted: readonly Place[]): boolean {
  const placesOf = (value: unknown): Place[] => (isRecord(value) ? [{ object: value, prefix: '' }] : []);
  const shared = [...dotted, ...values.flatMap(placesOf)];
  const listed = values.filter(Array.isArray).flatMap(elements);
  if (listed.length === 0) return matchesAt(branch, shared);
  return listed.some((element) => matchesAt(branch, [...shared, ...placesOf(element)]));
}

function matchesAt({ fields, choices }: Branch, places: readonly Place[]): boolean {
  for (const [name, branch] of fields) {
    const values = places.map(({ object, prefix }) => own(object, prefix + name));
    if (branch.tests.length > 0) {
      const leaves = values.flatMap(elements).filter((leaf) => leaf !== undefined && !isRecord(leaf));
      if (!branch.tests.every((test) => test(leaves))) return false;
    }
    if (branch.fields.size + branch.choices.length === 0) continue;
    const dotted = places.map(({ object, prefix }) => ({ object, prefix: `${prefix}${name}.` }));
    if (!matchesWithin(branch, values, dotted)) return false;
  }
  return choices.every((branches) => branches.some((branch) => matchesAt(branch, places)));
}

/**
 * A list in a body matches if any of its elements does. The sender chooses how deeply lists nest, so the depth is
 * bounded.
 */
function elements(value: unknown): unknown[] {
  return Array.isArray(value) ? value.flat(LIMITS.patternDepth).filter((element) => !Array.isArray(element)) : [value];
}
