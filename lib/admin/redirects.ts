import { isLoose } from '../parking/chain';
import { changeRedirects, readRedirects } from '../parking/redirect-store';
import {
  addRedirect,
  redirectFor,
  removeRedirect,
  sourceStillReceives,
  type RedirectsOrRefusal,
} from '../parking/redirects';
import { listParked } from '../parking/store';
import type { Ports } from '../platform/ports';
import type { Actor } from '../protocol/audit';
import type { Redirect } from '../protocol/parked';
import { isRefused } from '../protocol/refusal';
import { currentGeneration } from '../protocol/routing-table';
import { readDeployment } from '../routing/deployment-store';
import { hasEndpoint } from '../routing/rules';
import { readTable } from '../routing/table-store';
import { writeAudit } from './audit';

/** Adds a redirect, and returns all that there are then. Its source may be an endpoint that no longer exists. */
export async function putRedirect(ports: Ports, actor: Actor, redirect: Redirect): Promise<RedirectsOrRefusal> {
  const { config } = await readDeployment(ports);
  const endpoints = Object.entries(config.endpoints).flatMap(([name, { external }]) => (external ? [] : name));
  const audit = () => writeAudit(ports, actor, 'redirect add', redirect);
  return changeAudited(ports, audit, (redirects) => addRedirect(redirects, redirect, endpoints));
}

/** Removes a redirect, and returns those that are left. */
export function dropRedirect(ports: Ports, actor: Actor, from: string, type?: string): Promise<RedirectsOrRefusal> {
  const audit = () => writeAudit(ports, actor, 'redirect remove', { from, type });
  return changeAudited(ports, audit, (redirects) => removeRedirect(redirects, from, type));
}

/** The change is tried first, so that one that is refused leaves no audit record. */
async function changeAudited(
  ports: Ports,
  audit: () => Promise<void>,
  change: (redirects: readonly Redirect[]) => RedirectsOrRefusal,
): Promise<RedirectsOrRefusal> {
  let outcome = change(await readRedirects(ports));
  if (isRefused(outcome)) return outcome;
  await audit();
  // Another operator may have changed the list since, so it can still be refused.
  await changeRedirects(ports, (redirects) => {
    outcome = change(redirects);
    return isRefused(outcome) ? redirects : outcome;
  });
  return outcome;
}

export interface RedirectView extends Redirect {
  /** How many parked messages would follow it. */
  readonly parked: number;
  /** Nothing is parked for it, and nothing is routed to its source that could be. */
  readonly removable: boolean;
}

export async function listRedirects(ports: Ports): Promise<RedirectView[]> {
  const [redirects, table] = await Promise.all([readRedirects(ports), readTable(ports)]);
  const counts = new Map<Redirect | undefined, number>();
  for await (const { value } of redirects.length > 0 ? listParked(ports) : []) {
    const { type, forwardTo } = value.message;
    const isForGone =
      isLoose(value.chain) && forwardTo && table && !hasEndpoint(currentGeneration(table.value).rules, forwardTo);
    const redirect = redirectFor(redirects, isForGone ? forwardTo : value.chain, type);
    counts.set(redirect, (counts.get(redirect) ?? 0) + 1);
  }
  return redirects.map((redirect) => {
    const parked = counts.get(redirect) ?? 0;
    return {
      ...redirect,
      parked,
      removable: parked === 0 && table !== undefined && !sourceStillReceives(table.value, redirect),
    };
  });
}
