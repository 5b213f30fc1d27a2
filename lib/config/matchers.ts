import { BlockList, isIP } from 'node:net';
import { isRecord, own } from '../protocol/json';
import { suggest } from './suggest';

/** A test of one value of a body. A missing field is undefined. */
export type Test = (value: unknown) => boolean;

/**
 * Turns an operator's argument into a test. Returns undefined for an argument that the operator does not take. An
 * argument that can be used but must be a mistake goes to `report` and still gets its test, since an earlier release may
 * have stored it.
 */
type Compile = (argument: unknown, report: Report) => Test | undefined;
type Report = (problem: string) => void;

const onText =
  (holds: (text: string) => boolean): Test =>
  (value) =>
    typeof value === 'string' && holds(value);

const isExact = (value: unknown) =>
  value === null ||
  typeof value === 'string' ||
  typeof value === 'boolean' ||
  (typeof value === 'number' && Math.abs(value) <= Number.MAX_SAFE_INTEGER);

type Extent = 'startsWith' | 'endsWith' | 'equals';

/**
 * Compares in lower case, and also as EventBridge does, which takes each character of the pattern in either case. Only
 * the second finds "STRASSE" for "straße", where one character's upper case is two.
 */
function ignoringCase(wanted: string, extent: Extent): Test {
  const lower = wanted.toLowerCase();
  const spellings = [...wanted].map((character) => [character.toLowerCase(), character.toUpperCase()]);
  if (extent === 'endsWith') spellings.reverse();
  const isSpeltOut = (text: string) => {
    let length = 0;
    for (const forms of spellings) {
      const form = forms.find((one) =>
        extent === 'endsWith' ? text.endsWith(one, text.length - length) : text.startsWith(one, length),
      );
      if (form === undefined) return false;
      length += form.length;
    }
    return extent !== 'equals' || length === text.length;
  };
  return onText(
    (text) =>
      isSpeltOut(text) || (extent === 'equals' ? text.toLowerCase() === lower : text.toLowerCase()[extent](lower)),
  );
}

function checkAlone(argument: Record<string, unknown>, operator: string, report: Report): void {
  const other = Object.keys(argument).find((name) => name !== operator);
  if (other !== undefined)
    report(`has "${other}" beside "${operator}", and only one of them can count; remove the other`);
}

const affix =
  (method: 'startsWith' | 'endsWith'): Compile =>
  (argument, report) => {
    if (typeof argument === 'string') return onText((text) => text[method](argument));
    if (!isRecord(argument) || typeof argument['equals-ignore-case'] !== 'string') return undefined;
    checkAlone(argument, 'equals-ignore-case', report);
    return ignoringCase(argument['equals-ignore-case'], method);
  };

const COMPARISONS: Record<string, (value: number, bound: number) => boolean> = {
  '<': (value, bound) => value < bound,
  '<=': (value, bound) => value <= bound,
  '=': (value, bound) => value === bound,
  '>=': (value, bound) => value >= bound,
  '>': (value, bound) => value > bound,
};

function rangeProblem(range: readonly unknown[]): string | undefined {
  const [lower, upper] = ['>', '<'].map((sign) => {
    const at = range.findIndex((part) => String(part).startsWith(sign));
    return at < 0 ? undefined : { bound: Number(range[at + 1]), isIncluded: range[at] !== sign };
  });
  if (!lower || !upper) return 'takes one comparison, or a lower and an upper bound, such as [">", 0, "<=", 5]';
  if (lower.bound < upper.bound || (lower.bound === upper.bound && lower.isIncluded && upper.isIncluded))
    return undefined;
  return `can never match, since no number is ${range[0]} ${range[1]} and ${range[2]} ${range[3]}; for either of them, list two "numeric" alternatives`;
}

const numeric: Compile = (argument, report) => {
  if (!Array.isArray(argument) || ![2, 4].includes(argument.length)) return undefined;
  const tests: ((value: number) => boolean)[] = [];
  for (let i = 0; i < argument.length; i += 2) {
    const compare = own(COMPARISONS, String(argument[i]));
    const bound: unknown = argument[i + 1];
    if (!compare || typeof bound !== 'number') return undefined;
    tests.push((value) => compare(value, bound));
  }
  const problem = tests.length > 1 && rangeProblem(argument);
  if (problem) report(problem);
  return (value) => typeof value === 'number' && tests.every((test) => test(value));
};

/**
 * Matches a wildcard by scanning left to right, since a regular expression could backtrack without end on a hostile
 * body.
 */
const wildcard: Compile = (argument) => {
  if (typeof argument !== 'string') return undefined;
  const pieces = [''];
  for (const [token] of argument.matchAll(/\\[*\\]|[^]/g)) {
    if (token === '*') pieces.push('');
    else pieces[pieces.length - 1] += token.slice(-1);
  }
  const [first = '', ...middle] = pieces;
  const last = middle.pop();
  return onText((text) => {
    if (last === undefined) return text === first;
    let from = first.length;
    for (const piece of middle) {
      const at = text.indexOf(piece, from);
      if (at < 0) return false;
      from = at + piece.length;
    }
    return text.startsWith(first) && text.endsWith(last) && text.length - last.length >= from;
  });
};

const cidr: Compile = (argument) => {
  const [, address = '', bits] = /^(.+)\/(\d+)$/.exec(String(argument)) ?? [];
  const version = isIP(address);
  if (version === 0 || Number(bits) > (version === 4 ? 32 : 128)) return undefined;
  const family = version === 4 ? 'ipv4' : 'ipv6';
  const block = new BlockList();
  block.addSubnet(address, Number(bits), family);
  return onText((text) => isIP(text) === version && block.check(text, family));
};

const NEGATABLE = ['prefix', 'suffix', 'wildcard', 'equals-ignore-case'];

const anythingBut: Compile = (argument, report) => {
  const [operator = '', operands] = isRecord(argument) ? (Object.entries(argument)[0] ?? []) : ['', argument];
  if (isRecord(argument) && !NEGATABLE.includes(operator)) return undefined;
  if (isRecord(argument)) checkAlone(argument, operator, report);
  const excluded = [operands].flat();
  if (excluded.length === 0) report('has an empty list, which excludes nothing; for any value, use { "exists": true }');
  if (['prefix', 'suffix'].includes(operator) && excluded.includes(''))
    report(`has an empty ${operator}, so no text can match; give it some text`);
  const tests = excluded.map((operand) => (OPERATORS[operator]?.compile ?? exact)(operand, report));
  if (!tests.every((test) => test !== undefined)) return undefined;
  return (value) => value !== undefined && !tests.some((test) => test(value));
};

const exact: Compile = (argument) => (isExact(argument) ? (value) => value === argument : undefined);

const OPERATORS: Record<string, { compile: Compile; example: string }> = {
  prefix: { compile: affix('startsWith'), example: '"eu-"' },
  suffix: { compile: affix('endsWith'), example: '".png"' },
  wildcard: { compile: wildcard, example: '"eu-*-1"' },
  numeric: { compile: numeric, example: '[">", 0, "<=", 5]' },
  cidr: { compile: cidr, example: '"10.0.0.0/24"' },
  'anything-but': { compile: anythingBut, example: '["eu", "us"] or { "prefix": "eu" }' },
  'equals-ignore-case': {
    compile: (wanted) => (typeof wanted === 'string' ? ignoringCase(wanted, 'equals') : undefined),
    example: '"eu"',
  },
  exists: {
    compile: (wanted) => (typeof wanted === 'boolean' ? (value) => (value !== undefined) === wanted : undefined),
    example: 'true',
  },
};

/** One alternative of a pattern's field: a value, or an operator such as `{ "prefix": "eu" }`. */
export function compileMatcher(matcher: unknown, report: Report): Test {
  const refuse = (problem: string): Test => {
    report(problem);
    return () => false;
  };
  if (typeof matcher === 'number') {
    return exact(matcher, report) ?? refuse('is too large to compare exactly; send and match the number as a string');
  }
  if (!isRecord(matcher))
    return exact(matcher, report) ?? refuse('must be a string, number, boolean, null or an operator');
  const [entry, ...others] = Object.entries(matcher);
  if (!entry || others.length > 0) return refuse('must hold exactly one operator; list the others beside it');
  const [name, argument] = entry;
  const operator = own(OPERATORS, name);
  if (!operator) return refuse(`"${name}" is not an operator; ${suggest(name, Object.keys(OPERATORS))}`);
  const test = operator.compile(argument, (problem) => report(`"${name}" ${problem}`));
  return test ?? refuse(`"${name}" takes something like ${operator.example}`);
}

/** Whether a pattern's field is really one of the operators that take a list, written with no list around it. */
export function isBareOperator(field: string, rule: unknown): boolean {
  return field === 'anything-but' || (field === 'numeric' && numeric(rule, () => {}) !== undefined);
}
