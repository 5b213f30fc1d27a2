import fc from 'fast-check';
import { compilePattern } from '../../lib/config/pattern';
import { LIMITS } from '../../lib/protocol/limits';
import { check } from '../support/seeded';

const matches = (pattern, body) => compilePattern(pattern)(body);

function problemsOf(pattern) {
  const problems = [];
  compilePattern(pattern, (path, problem) => problems.push(`${path.join('.')}: ${problem}`));
  return problems;
}

describe('a pattern', () => {
  it.each([
    [
      ['eu', 'uk'],
      ['eu', ['us', 'uk']],
      ['us', 'EU', [], undefined, { eu: 1 }],
    ],
    [[5], [5], ['5']],
    [[null], [null], [undefined, 0]],
    [[{ prefix: 'eu-' }], ['eu-west'], ['xeu-', 5]],
    [[{ prefix: { 'equals-ignore-case': 'EU' } }], ['eu-west'], ['us']],
    [[{ suffix: '.png' }], ['a.png'], ['a.png.gz']],
    [[{ 'equals-ignore-case': 'Eu' }], ['eU'], ['eur']],
    [[{ 'equals-ignore-case': 'straße' }], ['STRASSE', 'Straße', 'STRAẞE'], ['STRASE', 'STRASSEN']],
    [[{ 'equals-ignore-case': 'sıra' }], ['SIRA'], ['sira']],
    [[{ prefix: { 'equals-ignore-case': 'groß' } }], ['GROSSE'], ['GROS']],
    [[{ suffix: { 'equals-ignore-case': 'straße' } }], ['HAUPTSTRASSE'], ['TRASSE']],
    [[{ 'anything-but': { 'equals-ignore-case': 'straße' } }], ['WEG'], ['STRASSE']],
    [[{ numeric: ['<=', 5, '>=', 5] }], [5], [4, 6]],
    [[{ numeric: ['>', 0, '<=', 5] }], [0.1, 5], [0, 5.1, '3']],
    [[{ 'anything-but': ['eu', 3] }], ['us', 4, null], ['eu', 3, undefined]],
    [[{ 'anything-but': { prefix: 'eu' } }], ['us'], ['eu-west']],
    [[{ exists: true }], [null, 0, ''], [undefined, { nested: 1 }]],
    [[{ exists: false }], [undefined], [null]],
    [[{ wildcard: 'a*b*b' }], ['abb', 'a-b-b'], ['ab', 'xabb']],
    [[{ wildcard: 'a\\*' }], ['a*'], ['ab']],
    [[{ cidr: '10.0.0.0/24' }], ['10.0.0.255'], ['10.0.1.0', '::1', 'ten']],
  ])('with %j takes %j and not %j', (rule, taken, left) => {
    const results = [...taken, ...left].map((field) => matches({ field: rule }, { field }));
    expect(results).toEqual([...taken.map(() => true), ...left.map(() => false)]);
  });

  it('needs every field, any branch of $or, and reaches into objects and lists of them', () => {
    const pattern = { order: { items: { kind: ['book'] } }, $or: [{ region: ['eu'] }, { 'buyer.vip': [true] }] };
    const order = { items: [{ kind: 'pen' }, { kind: 'book' }] };
    expect(matches(pattern, { order, region: 'eu' })).toBe(true);
    expect(matches(pattern, { order, buyer: { vip: true } })).toBe(true);
    expect(matches(pattern, { order, region: 'us' })).toBe(false);
    expect(matches(pattern, { order: { items: [] }, region: 'eu' })).toBe(false);
  });

  it('takes a dotted name and nested objects for the same, in the pattern and in the body', () => {
    const spellings = (leaf) => [
      { a: { b: { c: leaf } } },
      { 'a.b': { c: leaf } },
      { a: { 'b.c': leaf } },
      { 'a.b.c': leaf },
    ];
    const listed = (leaf) => [{ a: [{}, { b: [{ c: leaf }] }] }, { 'a.b': [{ c: leaf }] }, { a: [{ 'b.c': [leaf] }] }];
    const answers = (rule, leaf) =>
      new Set(
        spellings(rule).flatMap((one) => [...spellings(leaf), ...listed(leaf)].map((body) => matches(one, body))),
      );
    expect([answers(['x'], 'x'), answers(['x'], 'y')]).toEqual([new Set([true]), new Set([false])]);
    expect(spellings('x').some((body) => matches({ 'a.b.c': [{ exists: false }] }, body))).toBe(false);
  });

  it('needs one element of a list to have all the fields, however they are spelt', () => {
    const items = [
      { sku: 'x', count: 1 },
      { sku: 'y', count: 2 },
    ];
    expect([1, 2].map((count) => matches({ 'items.sku': ['x'], items: { count: [count] } }, { items }))).toEqual([
      true,
      false,
    ]);
  });

  it.each(
    [
      [[{ numeric: ['>', 30, '<', 1] }], /can never match/],
      [[{ numeric: ['>=', 1, '<', 1] }], /can never match/],
      [[{ numeric: ['>', 0, '>', 5] }], /a lower and an upper bound/],
      [[{ numeric: ['=', 0, '<', 5] }], /a lower and an upper bound/],
      [[{ 'anything-but': { prefix: 'a', x: 1 } }], /"x" beside "prefix"/],
      [[{ suffix: { 'equals-ignore-case': 'a', x: 1 } }], /"x" beside/],
      [[{ 'anything-but': { suffix: ['a', ''] } }], /empty suffix/],
      [[{ 'anything-but': [] }], /empty list/],
      [{ numeric: ['>', 5] }, /belongs in a list/],
      [{ 'anything-but': ['a'] }, /belongs in a list/],
      [{ ['a.'.repeat(50_000)]: [1] }, /more than 100 parts/],
    ].map(([rule, problem]) => [String(problem), rule, problem]),
  )('that must be a slip is refused with %s', (_, field, problem) => {
    expect(problemsOf({ field })).toEqual([expect.stringMatching(problem)]);
  });

  it('that an earlier release has stored goes on working, though a config would be refused for it', () => {
    const stored = { field: [{ 'anything-but': { prefix: 'a', x: 1 } }] };
    expect(['a', 'b'].map((field) => matches(stored, { field }))).toEqual([false, true]);
  });

  it('does not find what every object inherits', () => {
    expect(matches({ constructor: [{ exists: true }] }, {})).toBe(false);
  });

  it('names each of its problems with the way out', () => {
    expect(problemsOf({ a: 'eu', b: [{ prefx: 'x' }], c: [{ numeric: ['>'] }], d: [2 ** 60], e: {} })).toEqual([
      expect.stringMatching(/^a: .*\["eu"\]/),
      expect.stringMatching(/^b\.0: .*did you mean "prefix"/),
      expect.stringMatching(/^c\.0: "numeric" takes/),
      expect.stringMatching(/^d\.0: .*as a string/),
      expect.stringMatching(/^e: .*at least one field/),
    ]);
  });

  it('may be as deep as the limit, and no deeper', () => {
    const nested = (depth) => (depth === 0 ? [1] : { a: nested(depth - 1) });
    expect([0, 1].map((more) => problemsOf(nested(LIMITS.patternDepth + more)).length)).toEqual([0, 1]);
  });

  it('made from the leaves of a body matches that body', () => {
    const leaf = fc.oneof(fc.string(), fc.integer(), fc.boolean(), fc.constant(null));
    const object = (value) =>
      fc.dictionary(
        fc.string().filter((name) => name !== '$or'),
        value,
        { minKeys: 1, maxKeys: 4 },
      );
    const patternOf = (value) =>
      value && typeof value === 'object'
        ? Object.fromEntries(Object.entries(value).map(([name, field]) => [name, patternOf(field)]))
        : [value];
    check(fc.property(object(fc.oneof(leaf, object(leaf))), (body) => matches(patternOf(body), body)));
  });

  it('with a wildcard agrees with a regular expression', () => {
    const over = (...characters) => fc.string({ unit: fc.constantFrom(...characters), maxLength: 8 });
    check(
      fc.property(
        over('a', 'b', '*'),
        over('a', 'b'),
        (wildcard, field) =>
          matches({ field: [{ wildcard }] }, { field }) ===
          new RegExp(`^${wildcard.replaceAll('*', '.*')}$`).test(field),
      ),
      3000,
    );
  });

  it('of any JSON is reported or compiled, and then answers for any body', () => {
    check(
      fc.property(
        fc.jsonValue(),
        fc.jsonValue(),
        (pattern, body) => typeof compilePattern(pattern, () => {})(body) === 'boolean',
      ),
    );
  });

  it('answers for a body that is nested without end', () => {
    expect(matches({ a: [1] }, JSON.parse(`{"a":${'['.repeat(100_000)}${']'.repeat(100_000)}}`))).toBe(false);
  });
});
