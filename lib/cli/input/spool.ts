import { randomUUID } from 'node:crypto';
import { open, unlink, type FileHandle } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { StringDecoder } from 'node:string_decoder';

const READ_BYTES = 64 * 1024;
const GROUPS_IN_MEMORY = 50_000;
const PARTS = 32;

/** A list of JSON values that is too long for memory. Its temporary file has no name, so it goes with the process. */
export class Spool<Item> {
  private unwritten = '';

  private constructor(private readonly file: FileHandle) {}

  static async open<Item>(): Promise<Spool<Item>> {
    const path = join(tmpdir(), `laneway-${randomUUID()}`);
    const file = await open(path, 'wx+', 0o600);
    await unlink(path);
    return new Spool(file);
  }

  /** The item stays in memory until the next `flush`. */
  add(item: Item): void {
    this.unwritten += `${JSON.stringify(item)}\n`;
  }

  async flush(): Promise<void> {
    if (this.unwritten) await this.file.appendFile(this.unwritten);
    this.unwritten = '';
  }

  /** Reads from the start, and only as fast as the caller takes the pages. */
  async *pages(): AsyncGenerator<Item[]> {
    await this.flush();
    const [buffer, decoder] = [Buffer.alloc(READ_BYTES), new StringDecoder()];
    for (let position = 0, rest = ''; ;) {
      const { bytesRead } = await this.file.read(buffer, 0, READ_BYTES, position);
      if (bytesRead === 0) return;
      position += bytesRead;
      const lines = (rest + decoder.write(buffer.subarray(0, bytesRead))).split('\n');
      rest = lines.pop() ?? '';
      yield lines.map((line) => JSON.parse(line) as Item);
    }
  }

  /** Reads every item, and then closes. */
  async *drain(): AsyncGenerator<Item> {
    try {
      for await (const page of this.pages()) yield* page;
    } finally {
      await this.close();
    }
  }

  close(): Promise<void> {
    return this.file.close();
  }
}

export interface Grouping<Item, Summary> {
  /** A hash that is the same for all the items of a group. */
  hashOf(item: Item): string;
  /** Gets a group's items in the order that they were added. */
  fold(soFar: Summary | undefined, item: Item): Summary;
  onGroup(summary: Summary): void;
}

/**
 * Sums up each group of a spool's items, in bounded memory. Where there are too many groups to hold at once, the items
 * are dealt into smaller spools by one character of their hash, which keeps each group whole.
 */
export async function summarise<Item, Summary>(
  spool: Spool<Item>,
  grouping: Grouping<Item, Summary>,
  depth = 0,
): Promise<void> {
  if (await summariseInMemory(spool, grouping)) return;
  const parts = await Promise.all(Array.from({ length: PARTS }, () => Spool.open<Item>()));
  try {
    for await (const page of spool.pages()) {
      for (const item of page) parts[grouping.hashOf(item).charCodeAt(depth) % PARTS]?.add(item);
      await Promise.all(parts.map((part) => part.flush()));
    }
    for (const part of parts) await summarise(part, grouping, depth + 1);
  } finally {
    await Promise.all(parts.map((part) => part.close()));
  }
}

/** Returns false, and reports no group, if there are too many. */
async function summariseInMemory<Item, Summary>(
  spool: Spool<Item>,
  { hashOf, fold, onGroup }: Grouping<Item, Summary>,
): Promise<boolean> {
  const groups = new Map<string, Summary>();
  for await (const page of spool.pages()) {
    for (const item of page) groups.set(hashOf(item), fold(groups.get(hashOf(item)), item));
    if (groups.size > GROUPS_IN_MEMORY) return false;
  }
  for (const summary of groups.values()) onGroup(summary);
  return true;
}
