import type { Mutation } from './mutations';

/** The rules of packs. */
export const PACKS: readonly Mutation[] = [
  {
    rule: "a position includes the command's index in its pack",
    overrides: [['isAfter', '(after, one, other) => after({ sequence: one.sequence }, other)']],
    // A command that is taken for a copy is lost, and the next of its key may overtake it before that shows.
    breaks: ['nothing is lost', 'order'],
    focus: (plan) => plan.bursts > 10,
  },
  {
    rule: 'a pack is deleted only once all of it is forwarded',
    overrides: [['toDecodedEntry', '(decode, ...all) => ({ ...decode(...all), hasMore: false })']],
    breaks: ['nothing is lost'],
    focus: (plan) => plan.mood === 'rough' && plan.workers.length > 1 && plan.weather.entryFailure > 0,
  },
  {
    rule: 'what may be repeated is packed only for an aggregate',
    overrides: [['isRemembered', '() => true']],
    breaks: ['exact state'],
    focus: (plan) => plan.store === 'none' && plan.mood === 'rough',
    sought: /SQS's deduplication/,
  },
];
