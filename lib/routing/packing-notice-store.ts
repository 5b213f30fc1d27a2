import { read, single, write, type StorePorts } from '../platform/store/items';
import { PACKING_NOTICE, type PackingNotice } from '../protocol/pack';
import { PARTITIONS } from '../protocol/partitions';

const KEY = single(PARTITIONS.packing);

export const readPackingNotice = (ports: StorePorts) => read(ports, PACKING_NOTICE, KEY);

export const writePackingNotice = (ports: StorePorts, notice: PackingNotice, ifRev: string | null) =>
  write(ports, PACKING_NOTICE, KEY, notice, { ifRev });
