// What `laneway/admin` exports.
import { AWS_OPTION_NAMES, checkOptionNames } from '../config/options';
import { connect, type ConnectOptions } from '../platform/aws/connect';
import { eraseKeys, type EraseSummary } from './erase';
import { localUser } from './local-user';

export type { EraseSummary } from './erase';

export interface EraseOptions extends ConnectOptions {
  /** For the audit record. @default the process's user and host */
  readonly who?: string;
  /** For the audit record, which keeps it. @default none */
  readonly reason?: string;
  /** How fast the table is read. @default 1,000, which is 4 MB */
  readonly readUnitsPerSecond?: number;
}

/**
 * Erases all that a context stores of a key, as `laneway erase` does. It needs `grantErase`. Each call reads the whole
 * table, so give it many keys at once. If it throws, call it again.
 *
 * @example
 * const { complete, queuedAt } = await erase('customer-17', { reason: 'request 2291' });
 */
export async function erase(keys: string | readonly string[], options: EraseOptions = {}): Promise<EraseSummary> {
  checkOptionNames('erase', options, ['context', 'aws', 'who', 'reason', 'readUnitsPerSecond']);
  checkOptionNames('aws', options.aws, AWS_OPTION_NAMES);
  const { who = localUser(), reason, readUnitsPerSecond } = options;
  // An audit record with anything else in these could never be read again.
  if (typeof who !== 'string' || typeof (reason ?? '') !== 'string')
    throw new TypeError('"who" and "reason" go into the audit record; give them as text');
  if (readUnitsPerSecond !== undefined && !(readUnitsPerSecond >= 1))
    throw new TypeError(`"readUnitsPerSecond" is ${readUnitsPerSecond}; give a number of 1 or more`);
  const connection = connect(options, { info() {}, warn() {} });
  try {
    return await eraseKeys(connection, { who, reason: reason ?? undefined }, [keys].flat(), { readUnitsPerSecond });
  } finally {
    connection.close();
  }
}
