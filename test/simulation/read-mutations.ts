import type { Mutation } from './mutations';
import type { Plan } from './plan';

const expires = ({ ttlMs }: Plan) => ttlMs !== undefined;

/** The rules of queries, and of state that expires. */
export const READS: readonly Mutation[] = [
  {
    rule: 'a query says that its key is held',
    overrides: [['KeyHold.hasParked', 'async () => false']],
    breaks: ['true answers'],
    focus: (plan) => plan.queries && plan.odds.poison > 0,
  },
  {
    rule: 'a query waits at the fence',
    overrides: [
      ['KeyFence.admit', "(admit, step) => admit(step.kind === 'query' ? { ...step, waits: undefined } : step)"],
    ],
    breaks: ['true answers'],
    focus: (plan) => plan.queries && plan.actions.includes('move') && plan.odds.slow > 0 && plan.rushes > 1,
    rare: true,
  },
  {
    rule: 'expired state reads as absent',
    overrides: [['isExpired', '() => false']],
    breaks: ['on time', 'true answers'],
    focus: expires,
    rare: true,
  },
  {
    rule: 'a change of state starts its time to live afresh',
    overrides: [
      ['withExpiry', '(expiry, book, { after }, ...rest) => expiry(book, { before: after, after }, ...rest)'],
    ],
    breaks: ['exact state', 'true answers'],
    focus: expires,
    rare: true,
  },
  {
    rule: 'marks and ids outlast the state that has expired',
    overrides: [
      ['UnitOfWork.expire', "function (expire) { expire(); this.book = { ...this.book, marks: {}, ids: '' }; }"],
    ],
    breaks: ['exact state', 'true answers'],
    focus: (plan) => expires(plan) && plan.mood === 'rough',
    rare: true,
  },
];
