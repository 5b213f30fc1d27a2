// The browser keeps the token for this origin, port included, so that a view's link works in a new tab and carries no secret.
const STORED_AS = 'laneway-token';

export const token = () => localStorage.getItem(STORED_AS) ?? '';

/** Keeps the token of a launch's link. Returns false if it has none. */
export function adoptToken(link: string): boolean {
  const found = /#token=([\w-]+)/.exec(link)?.[1];
  if (found) localStorage.setItem(STORED_AS, found);
  return found !== undefined;
}

/** Also takes it out of the address bar, and so out of screenshots and copied links. */
export function adoptTokenFromAddress(): boolean {
  const isFound = adoptToken(location.hash);
  if (isFound) history.replaceState(null, '', location.pathname + location.search);
  return isFound;
}
