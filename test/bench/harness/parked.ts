import { withFailure } from '../../../lib/parking/chain';
import { saveParked, waitingRecord } from '../../../lib/parking/store';
import type { Stage } from './stage';

/** Stores a key's `n`th record as a node would have. The first has failed, and the others wait behind it. */
export function storeParked({ ports, address }: Stage, { key, n, raw }, error = 'Error: the ledger is closed') {
  const message = { id: `${key}-${n}`, type: 'Deposit', key, raw, sentAt: Date.now(), sequence: String(n) };
  const source = address.deployment.entryId;
  const record = waitingRecord(ports, { group: key, chain: 'accounts', source, generation: 1, message });
  const history = [{ at: Date.now(), node: 'node-0', error }];
  return saveParked(ports, n === 1 ? withFailure(record, { history, failures: 1 }) : record);
}
