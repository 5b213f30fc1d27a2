import { readAll, write, type StorePorts } from '../platform/store/items';
import { PARTITIONS } from '../protocol/partitions';
import { FUNCTION_SEATS, type FunctionSeats } from '../protocol/scale';

const keyOf = (crew: string) => ({ pk: PARTITIONS.functions, sk: crew });

export async function readFunctions(ports: StorePorts): Promise<FunctionSeats[]> {
  const found = [];
  for await (const { value } of readAll(ports, FUNCTION_SEATS, PARTITIONS.functions)) found.push(value);
  return found;
}

export async function writeFunction(ports: StorePorts, seats: FunctionSeats): Promise<void> {
  await write(ports, FUNCTION_SEATS, keyOf(seats.crew), seats);
}

export async function deleteFunction({ store }: StorePorts, crew: string): Promise<void> {
  await store.delete(keyOf(crew));
}
