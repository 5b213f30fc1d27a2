// Writes and reads the mailboxes of lib/protocol/mailbox.ts.
import { SharedRead } from '../platform/async/shared-read';
import type { Clock, Item } from '../platform/ports';
import { Batcher } from '../platform/sqs/batcher';
import { newItem, type StorePorts } from '../platform/store/items';
import { addressOf, LETTERS, MAILBOX_SLOTS, ticketOf, type Address, type Letter } from '../protocol/mailbox';
import { PARTITIONS } from '../protocol/partitions';

/** Well within an item, and a small part of the 1,000 write units that a partition takes in a second. */
const BATCH_BYTES = 64 * 1024;

/** While a write to a mailbox is under way, the next gathers letters until that ends. A slow write holds them no longer than this. */
const LINGER_MS = 20;

/** A search mostly ends in the first few items from its slot. */
const FIRST_PAGE_ITEMS = 8;

/** What the calls of one process share under a name, for as long as any of them is under way. */
class Shared<T> {
  private readonly open = new WeakMap<StorePorts, Map<string, { readonly value: T; users: number }>>();

  async use<R>(ports: StorePorts, name: string, make: () => T, call: (value: T) => Promise<R>): Promise<R> {
    const byName = this.open.get(ports) ?? new Map<string, { value: T; users: number }>();
    const shared = byName.get(name) ?? { value: make(), users: 0 };
    this.open.set(ports, byName.set(name, shared));
    shared.users++;
    try {
      return await call(shared.value);
    } finally {
      if (--shared.users === 0) byName.delete(name);
    }
  }
}

interface Writer {
  readonly batcher: Batcher<Letter>;
  writes: number;
}

interface Found {
  readonly letter: Letter;
  readonly expiresAt?: number;
}

const writers = new Shared<Writer>();
const searches = new Shared<{ wanted: Set<string>; read: SharedRead<Map<string, Found>> }>();

/** Resolves once the letter is stored. It shares a write with the others for its mailbox, whatever their keys. */
export function post(ports: StorePorts, letter: Letter, bytes: number, keepMs: number): Promise<void> {
  const { mailbox } = addressOf(ticketOf(letter));
  const add = ({ batcher, writes }: Writer) => batcher.add(letter, writes > 0 ? LINGER_MS : 0, bytes);
  return writers.use(ports, `${mailbox} ${keepMs}`, () => newWriter(ports, mailbox, keepMs), add);
}

function newWriter(ports: StorePorts, mailbox: string, keepMs: number): Writer {
  const write = async (letters: Letter[]) => {
    // An item sorts by its highest slot, so a reader can pass over the items that hold only slots below the one it wants.
    const highest = letters.map((letter) => addressOf(ticketOf(letter)).slot).reduce((a, b) => (a > b ? a : b));
    const key = { pk: PARTITIONS.mailbox + mailbox, sk: `${highest} ${ports.newId()}` };
    writer.writes++;
    await ports.store.put(newItem(ports, key, LETTERS.encode({ letters }), keepMs)).finally(() => {
      if (--writer.writes === 0) writer.batcher.flush();
    });
    return [];
  };
  const writer = { batcher: new Batcher(ports.clock, write, BATCH_BYTES, MAILBOX_SLOTS), writes: 0 };
  return writer;
}

/** The letter of a request whose id is its ticket. Searches of one mailbox share their reads, or many would throttle it. */
export function letterFor(ports: StorePorts, key: string, id: string): Promise<Found | undefined> {
  const newSearch = () => {
    const wanted = new Set<string>();
    return { wanted, read: new SharedRead(ports.clock, () => search(ports, wanted)) };
  };
  return searches.use(ports, addressOf(id).mailbox, newSearch, async ({ wanted, read }) => {
    wanted.add(`${id} ${key}`);
    return (await read.next()).get(`${id} ${key}`);
  });
}

/** Takes all that is wanted so far. Each name begins with its ticket. */
async function search(ports: StorePorts, wanted: Set<string>): Promise<Map<string, Found>> {
  const [names, found] = [new Set(wanted), new Map<string, Found>()];
  wanted.clear();
  for await (const item of readMailbox(ports, addressOf([...names].sort()[0] ?? ''), FIRST_PAGE_ITEMS)) {
    for (const letter of lettersIn(item)) {
      const name = `${letter.id} ${letter.key}`;
      if (names.delete(name)) found.set(name, { letter, expiresAt: item.expiresAt });
    }
    if (names.size === 0) break;
  }
  return found;
}

/** The items that can hold a letter for this slot or a higher one. `limit` is for the first page. */
export async function* readMailbox({ store, clock }: StorePorts, { mailbox, slot }: Address, limit?: number) {
  for (let after: string | undefined = slot; after !== undefined; limit = undefined) {
    const { items, next } = await store.query(PARTITIONS.mailbox + mailbox, { after, limit });
    yield* items.filter((item) => isUnexpired(clock, item));
    after = next;
  }
}

/** DynamoDB takes up to days to delete an expired item. */
export const isUnexpired = (clock: Clock, { expiresAt = 0 }: Item) => expiresAt * 1000 > clock.wall();

export const lettersIn = ({ data }: Item) => LETTERS.decode(data).letters;

/** Takes the letters of erased keys out of an item. Returns how many results that has removed which have no item of their own. */
export async function eraseLetters(ports: StorePorts, scanned: Item, isErased: (key: string) => boolean) {
  for (let item: Item | undefined = scanned; item; item = await ports.store.get(item)) {
    const all = lettersIn(item);
    const letters = all.filter(({ key }) => !isErased(key));
    if (letters.length === all.length) break;
    const isDone = await (letters.length === 0
      ? ports.store.delete(item)
      : ports.store.put({ ...item, rev: ports.newId(), data: LETTERS.encode({ letters }) }, item.rev));
    if (isDone) return all.filter(({ key, ticket, result }) => isErased(key) && result && !ticket).length;
  }
  return 0;
}
