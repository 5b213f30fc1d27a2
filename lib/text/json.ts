import { format, printParseErrorCode, visit, type ParseError, type ParseOptions } from 'jsonc-parser';
import { shorten } from './lines';

const CAUSES: Partial<Record<ReturnType<typeof printParseErrorCode>, string>> = {
  InvalidSymbol: 'JSON has no such word or sign; names and text go in straight double quotes',
  PropertyNameExpected: 'a name in double quotes must come here',
  ValueExpected: 'a value must come here',
  ColonExpected: 'a colon must come here',
  CommaExpected: 'a comma must come here',
  CloseBraceExpected: 'a closing } is missing',
  CloseBracketExpected: 'a closing ] is missing',
  EndOfFileExpected: 'more follows the end of the value',
  InvalidCommentToken: 'JSON has no comments',
  UnexpectedEndOfString: 'a closing quote is missing',
  InvalidEscapeCharacter: 'a backslash in text must be doubled',
  InvalidCharacter: 'a tab or control character in text must be escaped',
};

export const STRICT: ParseOptions = { disallowComments: true };

export interface SyntaxProblem {
  /** Both from 1. */
  readonly line: number;
  readonly column: number;
  readonly cause: string;
}

/** The first thing that keeps a text from being JSON. */
export function syntaxProblem(text: string, options: ParseOptions): SyntaxProblem | undefined {
  let first: SyntaxProblem | undefined;
  const onError = (code: ParseError['error'], offset: number, length: number, line: number, column: number) => {
    if (first) return;
    const found = length === 0 ? 'the end' : shorten(text.slice(offset, offset + length), 30);
    const trailing = /^[}\]]$/.test(found) && text.slice(0, offset).trimEnd().endsWith(',');
    const cause = trailing ? 'no comma may come last' : (CAUSES[printParseErrorCode(code)] ?? 'this is not JSON');
    first = { line: line + 1, column: column + 1, cause: `${cause} (found ${found})` };
  };
  try {
    visit(text, { onError }, options);
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    first ??= { line: 1, column: 1, cause: 'it is nested too deep' };
  }
  return first;
}

/** Why a text that `JSON.parse` has refused is not JSON. */
export function whyNotJson(text: string): string {
  const problem = syntaxProblem(text, STRICT);
  return problem ? `is not JSON at column ${problem.column}: ${problem.cause}` : 'is not JSON';
}

/** Each level indents every line within it, so deeper nesting could make the text many times as long. */
const MOST_LEVELS_INDENTED = 32;

/** JSON with a line for each value. Only white space changes, so numbers keep every digit. Other text stays as it is. */
export function indentJson(text: string): string {
  if (syntaxProblem(text, STRICT)) return text;
  let [depth, deepest] = [0, 0];
  const [open, close] = [() => void (deepest = Math.max(deepest, ++depth)), () => void depth--];
  visit(text, { onObjectBegin: open, onArrayBegin: open, onObjectEnd: close, onArrayEnd: close });
  if (deepest > MOST_LEVELS_INDENTED) return text;
  // The library's `applyEdits` copies the whole text for each edit, which takes minutes for a large body.
  let done = 0;
  const parts = format(text, undefined, { insertSpaces: true, tabSize: 2, eol: '\n' }).map((edit) => {
    const kept = text.slice(done, edit.offset);
    done = edit.offset + edit.length;
    return kept + edit.content;
  });
  return parts.join('') + text.slice(done);
}
