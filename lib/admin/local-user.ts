import { hostname, userInfo } from 'node:os';

/** Who runs this process, for the audit. */
export function localUser(): string {
  try {
    return `${userInfo().username}@${hostname()}`;
  } catch {
    // A container's user may have no name.
    return `uid ${process.getuid?.()}@${hostname()}`;
  }
}
