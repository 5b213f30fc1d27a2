import type { Mutation } from './mutations';

/** The rules of `state set` and `erase`. */
export const EDITS: readonly Mutation[] = [
  {
    rule: 'a set is written on condition of what was read',
    overrides: [
      [
        'openAggregate',
        `(open, ...args) => {
          const store = open(...args);
          const replace = async (base, entry) => store.replace({ ...base, version: (await store.load(entry.key)).base.version }, entry);
          return { ...store, replace };
        }`,
      ],
    ],
    breaks: ['exact state'],
    focus: ({ edits, keys }) => edits !== undefined && keys.length < 4,
    rare: true,
  },
  {
    rule: 'a node drops its cache after a set',
    overrides: [['dropCachesOf', 'async () => {}']],
    breaks: ['exact state'],
    focus: ({ edits }) => edits === 'set',
  },
  {
    rule: 'a tombstone keeps the marks and the ids',
    overrides: [['tombstoneOf', "() => ({ stateVersion: 1, marks: {}, ids: '', outbox: {} })"]],
    breaks: ['exact state', 'erasure'],
    focus: ({ edits }) => edits === 'erase',
    rare: true,
  },
  {
    rule: 'a tombstone remembers the commands that were parked',
    overrides: [['tombstoneOf', '(tombstone, book) => tombstone(book, [])']],
    breaks: ['erasure'],
    focus: ({ edits, odds, queues }) => edits === 'erase' && odds.poison > 0 && queues.deduplicationMs !== undefined,
    rare: true,
  },
  {
    rule: 'an erasure writes tombstones',
    overrides: [['writeTombstones', 'async () => 0']],
    breaks: ['erasure'],
    focus: ({ edits }) => edits === 'erase',
    rare: true,
  },
];
