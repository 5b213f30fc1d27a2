import fc from 'fast-check';
import { BOOKKEEPING, ID_PAGE } from '../../lib/protocol/bookkeeping';
import { BASE64, bucketOf, inFull, NOTES, shortened } from '../../lib/protocol/id-notes';
import { NO_BOOKKEEPING } from '../../lib/state/bookkeeping';
import { check } from '../support/seeded';

const textOf = (characters, length) =>
  fc.string({ unit: fc.constantFrom(...characters), minLength: length, maxLength: length });
/** Few starts, so that notes refer to each other, and every character that the short form gives a meaning. */
const noteText = fc.tuple(textOf('a:', 5), textOf('a .;!(', 4)).map((parts) => parts.join(''));
const note = fc.tuple(noteText, fc.constantFrom(...Object.values(NOTES)));
const command = fc
  .tuple(textOf(BASE64, 10), fc.constantFrom(...'A!#('), fc.array(note, { maxLength: 40 }))
  .map(([hash, mark, notes]) => hash + mark + notes.map(([text, kind]) => text + bucketOf(hash) + kind).join(''));

describe('the short form of ids', () => {
  it('loses nothing, and is never longer', () => {
    const ids = fc.array(command, { maxLength: 30 }).map((commands) => commands.join(''));
    check(fc.property(ids, (full) => inFull(shortened(full)) === full && shortened(full).length <= full.length));
  });

  // Stored items depend on this. It can never change.
  const FULL = 'VZGZBS33ZSn0myc87xsyS:wYoN0RBNvS,pfqh6DxaBe70myc87xuwe:wYoN0RBNve,';
  const SHORT = 'VZGZBS33ZSn:0myc87xsy,wYoN0RBNvpfqh6DxaBe7%Buw(B';

  it.each([
    ['bookkeeping', BOOKKEEPING, NO_BOOKKEEPING],
    ['a page', ID_PAGE, { start: 0, end: 2, earlierSentAt: 0 }],
  ])('is version 2 of %s, and version 1 is still read and written', (_name, format, rest) => {
    const [plain, short] = [undefined, true].map((short) => ({ ...rest, ids: FULL, short }));
    expect(JSON.parse(format.encode(plain))).toEqual({ v: 1, ...rest, ids: FULL });
    expect(JSON.parse(format.encode(short))).toEqual({ v: 2, ...rest, ids: SHORT, short: true });
    expect([plain, short].map((value) => format.decode(format.encode(value)))).toEqual([plain, short]);
  });
});
