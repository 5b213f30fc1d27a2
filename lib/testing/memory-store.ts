import type { Item, ItemKey, Store } from '../platform/ports';

/** The table, in memory. Expired items stay, as they may for days in DynamoDB. */
export function memoryStore(onPut: (item: Item) => void): Store {
  /** Each in the order of its sort keys. */
  const partitions = new Map<string, Item[]>();

  function find({ pk, sk }: ItemKey) {
    const items = partitions.get(pk) ?? [];
    const index = items.findLastIndex((item) => item.sk < sk) + 1;
    return { items, index, stored: items[index]?.sk === sk ? items[index] : undefined };
  }

  return {
    get: async (key) => find(key).stored,
    async put(item, ifRev) {
      const { items, index, stored } = find(item);
      if (ifRev !== undefined && (stored?.rev ?? null) !== ifRev && stored?.rev !== item.rev) return false;
      items.splice(index, stored ? 1 : 0, item);
      partitions.set(item.pk, items);
      onPut(item);
      return true;
    },
    async delete(key, ifRev) {
      const { items, index, stored } = find(key);
      if (stored && ifRev !== undefined && stored.rev !== ifRev) return false;
      if (stored) items.splice(index, 1);
      return true;
    },
    async query(pk, { prefix = '', after, limit, descending } = {}) {
      const all = partitions.get(pk) ?? [];
      const items: Item[] = [];
      for (const item of descending ? all.toReversed() : all) {
        const follows = after === undefined || (descending ? item.sk < after : item.sk > after);
        if (follows && item.sk.startsWith(prefix) && items.push(item) === limit) return { items, next: item.sk };
      }
      return { items };
    },
    async scan({ prefixes }) {
      const items = [...partitions.values()].flat().filter(({ pk }) => prefixes.some((one) => pk.startsWith(one)));
      return { items, readUnits: 0 };
    },
  };
}
