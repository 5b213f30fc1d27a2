// All that chooses a view is in its address. Users' text goes in the query, where a slash or a dot means nothing.
import { navigate, useSearch } from 'wouter/use-browser-location';

type Value = string | number | boolean | undefined | null;
export type Parameters = Readonly<Record<string, Value | readonly string[]>>;

function withParameters(path: string, query: URLSearchParams, parameters: Parameters): string {
  for (const [name, given] of Object.entries(parameters)) {
    query.delete(name);
    for (const value of [given].flat()) if (value) query.append(name, String(value));
  }
  return query.size > 0 ? `${path}?${query}` : path;
}

export const linkTo = (path: string, parameters: Parameters = {}) =>
  withParameters(path, new URLSearchParams(), parameters);

/** The present view, with some of its parameters changed. */
export const linkHere = (parameters: Parameters) =>
  withParameters(location.pathname, new URLSearchParams(location.search), parameters);

export const keyLink = (key: string) => linkTo('/keys', { key });
export const failureLink = (id: string) => linkTo('/failures/message', { id });

/** A change of filter also goes back to the first page. */
export const filterBy = (parameters: Parameters) => navigate(linkHere({ ...parameters, after: null, page: null }));

export const useQueryString = () => new URLSearchParams(useSearch());

export const useParameter = (name: string) => useQueryString().get(name) || undefined;
