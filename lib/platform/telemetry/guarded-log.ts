import type { Log } from '../ports';

/**
 * A log that cannot fail. Lines are written in the middle of parking a command and inside loops' error handlers, so a user's logger
 * that threw there would stop that work. There is nowhere left to report its error.
 */
export function guardedLog(log: Log): Log {
  const write = async (level: keyof Log, message: string, fields?: object) => log[level](message, fields);
  const guarded = (level: keyof Log) => (message: string, fields?: object) =>
    void write(level, message, fields).catch(() => undefined);
  return { info: guarded('info'), warn: guarded('warn') };
}
