import type { HeldBack } from '../admin';
import { HELD_BACK_BECAUSE } from '../admin/words';
import { shorten } from '../text/lines';
import { counted, number } from '../text/numbers';
import { commandLine, timestamp } from './text';

const KEYS_SHOWN = 5;

/** Who waits, where, since when and why, in one sentence. */
export function heldBackSentence({ endpoint, type, keys, since, reason }: HeldBack): string {
  const what = `${counted(keys, 'key')}${type === null ? '' : ` with ${type}`}`;
  return `Held back at ${endpoint} since ${timestamp(since)}: ${what}, because ${HELD_BACK_BECAUSE[reason]}.`;
}

/** One group in full, with up to `stackLines` of its stack. */
export function heldBackLines(group: HeldBack, stackLines = Infinity): string[] {
  const { endpoint, type, keys, error, stack, examples, parkable, unconfirmed } = group;
  const named = examples.slice(0, KEYS_SHOWN).map(({ key }) => shorten(key, 40));
  const others = keys > named.length ? ` and ${number(keys - named.length)} more` : '';
  // A stack usually begins with the error itself.
  const frames = (error !== null && stack?.startsWith(`${error}\n`) ? stack.slice(error.length + 1) : stack)?.split(
    '\n',
  );
  const only = keys === 1 && examples[0] && !examples[0].key.startsWith('~') ? ['--key', examples[0].key] : [];
  const scope = ['--endpoint', endpoint, ...(type === null ? [] : ['--type', type]), ...only];
  const details = [
    ...(unconfirmed ? ['Its node noted this, and the leader cannot tell whether it has gone on since.'] : []),
    ...(named.length > 0 ? [`${keys === 1 ? 'Key' : 'Keys'}: ${named.join(', ')}${others}`] : []),
    ...(error === null ? [] : [error]),
    ...(frames ?? []).slice(0, stackLines),
    ...(parkable ? [`To stop trying: ${commandLine('park', ...scope)}`] : []),
  ];
  return [heldBackSentence(group), ...details.map((line) => `  ${line}`)];
}
