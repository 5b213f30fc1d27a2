import { isRefused, wordRefusal, type Outcome, type Refusal } from '../admin';
import type { Refused } from '../protocol/refusal';
import { toSentence } from '../routing/refusals';

/** The way out in the command's own terms, for the refusals where a flag or another command is the way. */
function wayOutOf(refusal: Refusal): string | undefined {
  switch (refusal.code) {
    case 'several-sources':
      return 'choose one with --from';
    case 'external-move':
      return 'add --unordered';
    case 'state-left-behind':
      return `give ${refusal.to}'s nodes that aggregate, or add --split`;
    case 'splits-aggregate':
      return 'move them too, or add --split';
    case 'no-leader':
      return 'look at `laneway status`, then ask again';
    case 'no-match':
    case 'several-matches':
      return 'choose one by the id that `laneway failures` shows';
    case 'changed-meanwhile':
      return 'look at it again with `laneway failures`';
    case 'state-changed':
      return 'look at it again with `laneway state get`';
    case 'unclear-state-version':
      return `say which the new state has, as with --state-version ${refusal.inUse}`;
    case 'no-such-redirect':
      return refusal.others.length > 0 ? undefined : '`laneway redirect list` shows those there are';
    default:
      return undefined;
  }
}

export function describeRefusal(refusal: Refusal): string {
  const [cause, wayOut] = wordRefusal(refusal);
  return toSentence([cause, wayOutOf(refusal) ?? wayOut]);
}

/** The result of an operation. If it was refused, the command ends with the reason as its error. */
export function orFail<Result>(outcome: Outcome<Result>): Result {
  if (isRefused(outcome)) throw new Error(describeRefusal((outcome as Refused<Refusal>).refused));
  return outcome as Result;
}
