import type { Log } from '../ports';

/**
 * A log that cannot fail. Lines are written in the middle of parking a command and inside loops' error handlers, so a user's logger
 * that threw there would stop that work. There is nowhere left to report its error.
 */
export function guardedLog(log: Log): Log {
  const guarded = (level: keyof Log): Log[keyof Log] => {
    const write = async (...line: Parameters<Log[keyof Log]>) => log[level](...line);
    return (...line) => void write(...line).catch(() => undefined);
  };
  return { info: guarded('info'), warn: guarded('warn') };
}
