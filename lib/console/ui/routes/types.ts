import type { RoutesView } from '../../../admin';

/** The types that the routes and subscriptions name in full, and not by a prefix. */
export function namedTypes({ routes, subscriptions }: RoutesView): string[] {
  return [...new Set([...routes, ...subscriptions].map(({ type }) => type))].filter((type) => !type.endsWith('*'));
}
