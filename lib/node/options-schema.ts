import * as z from 'zod';
import { AWS_OPTION_NAMES } from '../config/options';
import { count, describeProblems, needs, settings, type Problem } from '../config/problems';
import { strayCharacterProblem } from '../config/type-names';
import { isPlain } from '../protocol/exact-json';
import { isRecord } from '../protocol/json';
import { LIMITS } from '../protocol/limits';
import { DAY_MS } from '../protocol/timing';

const MOST_TIMER_MS = 2 ** 31 - 1;
const MOST_TTL_MS = LIMITS.delayYears * 365 * DAY_MS;

const text = (what: string) => z.string(needs(what)).min(1, 'is empty').max(128, 'is longer than 128 characters');
const callback = z.custom((value) => typeof value === 'function', needs('a function'));
const hours = needs(`a number of hours above 0, up to ${LIMITS.idWindowHours}`);
const anything = z.unknown().optional();

const aggregate = settings({
  name: text('a name').optional(),
  version: count(1000).optional(),
  idWindow: count(LIMITS.idWindow).optional(),
  ttlMs: count(MOST_TTL_MS).optional(),
  migrate: callback.optional(),
  load: callback.optional(),
  save: callback.optional(),
})
  .refine(({ name, load, save }) => ((load ?? save) ? load && save : name), 'needs a name, or both load and save')
  .refine(({ ttlMs, load }) => !(ttlMs && load), 'has ttlMs and a store of your own; have the store expire the state')
  .refine(
    ({ version = 1, migrate }) => version === 1 || migrate,
    'has a version above 1; add migrate(state, fromVersion)',
  );

const retry = { attempts: count(1_000_000).optional(), backoffMs: count(MOST_TIMER_MS, 0).optional() };

const forEachType = (value: z.ZodType, what: string) =>
  z
    .record(
      z.string().regex(/^[^*]+$/),
      value.optional(),
      needs(`a plain object with ${what} for each type, named in full`),
    )
    .superRefine((byType, check) => {
      for (const message of Object.keys(byType).flatMap((type) => strayCharacterProblem(type) ?? []))
        check.addIssue({ code: 'custom', message });
    });

/** Any public method of a class would become a handler, its helpers too, so the user names the ones that are meant. */
const handlers = z
  .custom((value) => !isRecord(value) || isPlain(value) || Symbol.toStringTag in value, {
    error: ({ input }) =>
      `is an instance of ${(input as object).constructor?.name || 'a class'}, whose handlers cannot be told from its other methods; ` +
      'name each in a plain object, as in { Deposit: (command, ctx) => accounts.Deposit(command, ctx) }',
  })
  .pipe(forEachType(callback, 'a function'));

const log = z.custom(
  (value) => ['info', 'warn'].every((level) => typeof Object(value)[level] === 'function'),
  needs('an object with the functions info and warn, such as console'),
);

const schema = settings({
  endpoint: text('the name of an endpoint'),
  name: text('a name').optional(),
  zone: text('the name of a zone').optional(),
  handlers,
  queries: handlers.optional(),
  onExhausted: callback.optional(),
  middleware: z.array(callback, needs('a list of functions')).optional(),
  aggregate: aggregate.optional(),
  retry: settings({ ...retry, byType: forEachType(settings(retry), 'settings').optional() }).optional(),
  concurrency: count(10_000).optional(),
  prefetch: count(100_000).optional(),
  handlerTimeoutMs: count(MOST_TIMER_MS).optional(),
  stopDeadlineMs: count(MOST_TIMER_MS - 1000, 0).optional(),
  cacheBytes: count(Number.MAX_SAFE_INTEGER).optional(),
  capacity: z.number(needs('a number above 0')).positive(needs('a number above 0')).optional(),
  messages: anything,
  context: anything,
  aws: settings(Object.fromEntries(AWS_OPTION_NAMES.map((name) => [name, anything]))).optional(),
  idWindowHours: z.number(hours).positive(hours).max(LIMITS.idWindowHours, hours).optional(),
  log: log.optional(),
});

/** A node copies its options, which leaves behind the methods and getters of a class. */
function inheritedProblems(options: unknown): Problem[] {
  return Object.keys(schema.shape)
    .filter((name) => isRecord(options) && name in options && !Object.hasOwn(options, name))
    .map((name) => ({ path: [name], message: 'is inherited, as from a class; give the options as a plain object' }));
}

/** Throws a TypeError that lists every problem. */
export function checkOptions(options: unknown): void {
  const problems = [...(schema.safeParse(options).error?.issues ?? []), ...inheritedProblems(options)];
  if (problems.length > 0) throw new TypeError(describeProblems("the node's options have", problems));
}
