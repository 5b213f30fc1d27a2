import { LIMITS } from '../protocol/limits';
import type { Redirect } from '../protocol/parked';
import { refuse, type Refused } from '../protocol/refusal';
import type { RoutingTable } from '../protocol/routing-table';
import { receives } from '../routing/moves';
import { namedTypes } from '../routing/rules';

export function describeRedirect({ from, to, type }: Redirect): string {
  return `${from} -> ${to}${type === undefined ? '' : ` for ${type}`}`;
}

/** The redirect that a retry follows. One for its type goes before one for all. */
export function redirectFor(redirects: readonly Redirect[], from: string, type: string): Redirect | undefined {
  const candidates = redirects.filter((redirect) => redirect.from === from);
  return candidates.find((redirect) => redirect.type === type) ?? candidates.find(({ type }) => type === undefined);
}

/** Why a redirect cannot be added or removed. */
export type RedirectRefusal =
  | { readonly code: 'redirect-to-itself'; readonly endpoint: string }
  | { readonly code: 'no-lanes'; readonly endpoint: string; readonly known: readonly string[] }
  | { readonly code: 'redirect-conflict' | 'redirect-chain' | 'redirect-cycle'; readonly existing: Redirect }
  | { readonly code: 'too-many-redirects'; readonly limit: number }
  | {
      readonly code: 'no-such-redirect';
      readonly from: string;
      readonly type?: string;
      readonly others: readonly Redirect[];
    };

export type RedirectsOrRefusal = readonly Redirect[] | Refused<RedirectRefusal>;

/** The list with one more redirect. `endpoints` are those that have lanes now. */
export function addRedirect(
  redirects: readonly Redirect[],
  added: Redirect,
  endpoints: readonly string[],
): RedirectsOrRefusal {
  const { from, to, type } = added;
  if (from === to) return refuse({ code: 'redirect-to-itself', endpoint: from });
  if (!endpoints.includes(to)) return refuse({ code: 'no-lanes', endpoint: to, known: endpoints });
  const existing = redirects.find((old) => old.from === from && old.type === type);
  if (existing) return existing.to === to ? redirects : refuse({ code: 'redirect-conflict', existing });
  // A retry follows one redirect only, so a second that starts where the first ends would mislead the operator.
  const sharesTypes = (old: Redirect) => old.type === undefined || type === undefined || old.type === type;
  const link = redirects.find((old) => sharesTypes(old) && (old.to === from || old.from === to));
  if (link)
    return refuse({ code: link.to === from && link.from === to ? 'redirect-cycle' : 'redirect-chain', existing: link });
  if (redirects.length >= LIMITS.redirects) return refuse({ code: 'too-many-redirects', limit: LIMITS.redirects });
  return [...redirects, added];
}

/** The list without one redirect. */
export function removeRedirect(redirects: readonly Redirect[], from: string, type?: string): RedirectsOrRefusal {
  const rest = redirects.filter((old) => old.from !== from || old.type !== type);
  if (rest.length < redirects.length) return rest;
  return refuse({ code: 'no-such-redirect', from, type, others: redirects.filter((old) => old.from === from) });
}

/** Whether a redirect's source still gets messages that, if they were parked, would follow the redirect. */
export function sourceStillReceives({ generations }: RoutingTable, { from, type }: Redirect): boolean {
  return generations.some(({ rules }) =>
    (type === undefined ? namedTypes(rules) : [type]).some((one) => receives(rules, from, one)),
  );
}
