import fc from 'fast-check';
import { readEntry } from '../../lib/protocol/entry';
import { decodeEnvelope, deduplicationIdOf, encodeEnvelope } from '../../lib/protocol/envelope';
import { toExactJson } from '../../lib/protocol/exact-json';
import { AWS_LIMITS, LIMITS } from '../../lib/protocol/limits';
import { prepare } from '../../lib/protocol/outgoing';
import { anyText, check, isSqsText, sqsText } from '../support/seeded';

const STAMP = { generation: 3, rulesVersion: 9, source: 'e1' };
const DRAFT = { type: 'T', key: 'k', id: '1' };
const received = (prepared) => ({ ...prepared, sequence: '7', sentAt: 1 });

describe('a lane message', () => {
  it('carries any run whole, in text that SQS accepts', () => {
    const message = fc.record({
      id: anyText(),
      type: anyText(),
      key: anyText(),
      raw: sqsText,
      attributes: fc.dictionary(fc.string(), fc.record({ type: fc.constant('String'), value: sqsText })),
      sentAt: fc.nat(),
      sequence: fc.nat().map(String),
    });
    check(
      fc.property(fc.array(message, { minLength: 1, maxLength: 10 }), (messages) => {
        const envelope = { ...STAMP, waits: [[4, 2]], kind: 'run', messages };
        const text = encodeEnvelope(envelope);
        expect(isSqsText(text)).toBe(true);
        expect(decodeEnvelope(text)).toEqual(envelope);
      }),
    );
  });

  it('of a newer format is refused, and other text is not taken for one', () => {
    const text = encodeEnvelope({ ...STAMP, kind: 'marker', key: 'k' });
    expect(() => decodeEnvelope(text.replace('"v":1', '"v":3'))).toThrow(/format 3.*upgrade/);
    expect(decodeEnvelope('{"v":1,"amount":5}')).toBeUndefined();
  });

  it('has an id of its own for each key, generation and run', () => {
    const ids = [
      deduplicationIdOf('k', STAMP, ['1', '2']),
      deduplicationIdOf('k', STAMP, ['1', '2', '3']),
      deduplicationIdOf('k', STAMP, ['12']),
      deduplicationIdOf('j', STAMP, ['1', '2']),
      deduplicationIdOf('k', { ...STAMP, generation: 4 }, ['1', '2']),
    ];
    expect(new Set(ids).size).toBe(ids.length);
  });
});

describe('an entry message', () => {
  it('is read as it was prepared, whatever its key, id and body', () => {
    const name = anyText({ minLength: 1, maxLength: 200 });
    check(
      fc.property(name, name, fc.oneof(fc.jsonValue(), anyText()), (key, id, body) => {
        const prepared = prepare({ type: 'T', key, id, body }, 'command');
        expect([prepared.body, ...Object.values(prepared.attributes).map(({ value }) => value)].every(isSqsText)).toBe(
          true,
        );
        const { message } = readEntry(received(prepared), 'arn');
        expect([message.key, message.id, message.type]).toEqual([key, id, 'T']);
        expect(JSON.stringify(JSON.parse(message.raw))).toBe(JSON.stringify(body));
      }),
    );
  });

  it('is read without an error, and with its body unchanged, whatever a sender puts in it', () => {
    const meta = fc.record({
      v: fc.constant(1),
      key: fc.jsonValue(),
      id: fc.jsonValue(),
      cause: fc.jsonValue(),
      signal: fc.jsonValue(),
    });
    check(
      fc.property(fc.oneof(sqsText, fc.json()), meta, (body, value) => {
        const attributes = { laneway: { type: 'String', value: JSON.stringify(value) } };
        const { message } = readEntry(received({ body, group: 'k', deduplicationId: '1', attributes }), 'arn');
        expect([message.raw, message.key]).toEqual([body, 'k']);
      }),
    );
  });

  it.each([
    ['key', LIMITS.keyBytes],
    ['id', LIMITS.idBytes],
    ['type', LIMITS.typeBytes],
  ])('may have a %s of %i bytes, and no more', (field, most) => {
    expect(prepare({ ...DRAFT, [field]: 'x'.repeat(most) }, 'command').body).toBe('{}');
    expect(() => prepare({ ...DRAFT, [field]: 'x'.repeat(most + 1) }, 'command')).toThrow(`shorten it to ${most}`);
  });

  it.each([
    ['command', AWS_LIMITS.queueMessageBytes],
    ['event', AWS_LIMITS.topicMessageBytes],
  ])('as a %s may fill what AWS takes, and no more', (kind, most) => {
    const room = most - 'typeStringT'.length;
    expect(prepare({ ...DRAFT, raw: 'x'.repeat(room) }, kind).body).toHaveLength(room);
    expect(() => prepare({ ...DRAFT, raw: 'x'.repeat(room + 1) }, kind)).toThrow(/send a reference/);
  });

  it.each([
    [{ key: '' }, /key is empty/],
    [{ key: 42 }, /key is of type number/],
    [{ raw: 'a\u0000' }, /U\+0000/],
    [{ body: { amount: NaN } }, /body\.amount is NaN/],
    [{ body: { seen: new Set() } }, /body\.seen is a Set/],
    [{ attributes: { 'AWS.x': 'y' } }, /cannot name an attribute/],
    [{ attributes: Object.fromEntries([...'abcdefghi'].map((name) => [name, 1])) }, /9 attributes; 8 fit/],
  ])('is refused for %j', (fields, error) => {
    expect(() => prepare({ ...DRAFT, ...fields }, 'command')).toThrow(error);
  });
});

describe('state as JSON', () => {
  it('comes back equal, or is refused', () => {
    const anything = fc.anything({
      withDate: true,
      withMap: true,
      withSet: true,
      withBigInt: true,
      withTypedArray: true,
      withSparseArray: true,
      withBoxedValues: true,
    });
    const signless = (value) =>
      !JSON.stringify(value, (_, field) => (Object.is(field, -0) ? '-0!' : field)).includes('-0!');
    let kept = 0;
    check(
      fc.property(anything, (value) => {
        let json;
        try {
          json = toExactJson(value, 'state');
        } catch (error) {
          return void expect(error.message).toMatch(/^state.*JSON cannot hold/s);
        }
        kept++;
        if (signless(value)) expect(JSON.parse(json)).toEqual(value);
      }),
      2000,
    );
    expect(kept).toBeGreaterThan(100);
  });

  it('is refused when it is circular, or an instance of a class', () => {
    const circular = {};
    circular.self = circular;
    expect(() => toExactJson(circular, 'state')).toThrow(/circular/);
    expect(() => toExactJson(new (class Account {})(), 'state')).toThrow(/state is a Account/);
  });
});
