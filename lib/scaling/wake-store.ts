import { readItems, write, type StorePorts } from '../platform/store/items';
import { PARTITIONS } from '../protocol/partitions';
import { WAKE_UP } from '../protocol/scale';

// Requests to wake are stored before anyone is invoked, so that the next tick finds them even if every call to Lambda
// is lost. `who` is an endpoint, or ROUTERS.

const keyOf = (who: string) => ({ pk: PARTITIONS.wake, sk: who });

export async function storeWakeUp(ports: StorePorts, who: string): Promise<void> {
  await write(ports, WAKE_UP, keyOf(who), {});
}

export async function hasWakeUp({ store }: StorePorts, who: string): Promise<boolean> {
  return (await store.get(keyOf(who))) !== undefined;
}

/** Each stored request's revision, by whom it is for. */
export async function readWakeUps(ports: StorePorts): Promise<Map<string, string>> {
  const found = new Map<string, string>();
  for await (const { sk, rev } of readItems(ports, PARTITIONS.wake)) found.set(sk, rev);
  return found;
}

/** Leaves a request that has been stored again since it was read, since that may be for a later rest. */
export async function deleteWakeUp({ store }: StorePorts, who: string, rev: string): Promise<void> {
  await store.delete(keyOf(who), rev);
}
