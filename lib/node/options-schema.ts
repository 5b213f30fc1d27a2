import * as z from 'zod';
import { AWS_OPTION_NAMES } from '../config/options';
import { count, describeProblems, needs, settings } from '../config/problems';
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
  idWindow: count(2000).optional(),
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
  z.record(z.string().regex(/^[^*]+$/), value.optional(), needs(`an object with ${what} for each type, named in full`));

const schema = settings({
  endpoint: text('the name of an endpoint'),
  name: text('a name').optional(),
  zone: text('the name of a zone').optional(),
  handlers: forEachType(callback, 'a function'),
  queries: forEachType(callback, 'a function').optional(),
  onExhausted: callback.optional(),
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
  log: anything,
});

/** Throws a TypeError that lists every problem. */
export function checkOptions(options: unknown): void {
  const { error } = schema.safeParse(options);
  if (error) throw new TypeError(describeProblems("the node's options have", error.issues));
}
