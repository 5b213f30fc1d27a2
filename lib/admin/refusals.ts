import { suggest } from '../config/suggest';
import { describeRedirect, type RedirectRefusal } from '../parking/redirects';
import type { Refused, RequestRefusal } from '../protocol/refusal';
import { wordRequestRefusal, type RefusalWords } from '../routing/refusals';

type AdminRefusal =
  /** The leader gave its reason as text alone, or under a code that this release does not know. */
  | { readonly code: 'other'; readonly text: string }
  | { readonly code: 'no-leader'; readonly waitedMs: number }
  | { readonly code: 'no-match' | 'several-matches' | 'changed-meanwhile' | 'already-applied' }
  | { readonly code: 'state-changed'; readonly revision: string | null }
  | { readonly code: 'state-busy' | 'own-store' }
  | { readonly code: 'unclear-state-version'; readonly stored: number; readonly inUse: number }
  | { readonly code: 'message-too-large'; readonly limitBytes: number };

/** Why an operation was not done: a code, and the facts that go with that code. */
export type Refusal = RequestRefusal | RedirectRefusal | AdminRefusal;

/** An operation's result, or the reason why it was refused. `isRefused` tells them apart. */
export type Outcome<Result> = Result | Refused<Refusal>;

/** The cause and the way out. An interface may replace the way out with one that names its own flags or buttons. */
export function wordRefusal(refusal: Refusal): RefusalWords {
  switch (refusal.code) {
    case 'other':
      return [refusal.text];
    case 'no-leader':
      return [
        `no leader answered within ${refusal.waitedMs / 1000} s, so the request is withdrawn`,
        'check that a router runs, then ask again',
      ];
    case 'no-match':
      return ['no parked message matches', 'choose one by its id'];
    case 'several-matches':
      return ['several parked messages match', 'choose one by its id'];
    case 'changed-meanwhile':
      return ['the command changed while it was being corrected', 'look at it again'];
    case 'already-applied':
      return [
        'the command has been applied with the body that it had',
        'discard it, and send one that puts the state right',
      ];
    case 'state-changed':
      return [
        refusal.revision ? `the state now has the revision ${refusal.revision}` : 'the key has no state',
        'read it again',
      ];
    case 'own-store':
      return ['the nodes keep this aggregate in a store of your own', 'change it there, and raise its version by one'];
    case 'state-busy':
      return ['commands keep changing the key', 'pause its endpoint, and set it again'];
    case 'unclear-state-version':
      return [
        `the stored state has version ${refusal.stored}, and the nodes have version ${refusal.inUse}`,
        'say which version the new state has',
      ];
    case 'message-too-large':
      return [`the corrected message is over ${refusal.limitBytes} bytes`, 'shorten the body'];
    case 'redirect-to-itself':
      return [`${refusal.endpoint} cannot be redirected to itself`, 'a plain retry goes there'];
    case 'no-lanes':
      return [`"${refusal.endpoint}" is not an endpoint with lanes`, suggest(refusal.endpoint, refusal.known)];
    case 'redirect-conflict':
      return [`this conflicts with the redirect ${describeRedirect(refusal.existing)}`, 'remove that first'];
    case 'redirect-chain':
    case 'redirect-cycle': {
      const shape = refusal.code === 'redirect-cycle' ? 'cycle' : 'chain';
      return [
        `this would form a ${shape} with the redirect ${describeRedirect(refusal.existing)}`,
        'remove that, and point each source straight at its final destination',
      ];
    }
    case 'too-many-redirects':
      return [`there are ${refusal.limit} redirects`, 'remove some'];
    case 'no-such-redirect': {
      const { from, type = 'all types', others } = refusal;
      const wayOut = others.length > 0 ? `there is ${others.map(describeRedirect).join(', ')}` : undefined;
      return [`there is no redirect from ${from} for ${type}`, wayOut];
    }
    default:
      return wordRequestRefusal(refusal);
  }
}
