import * as z from 'zod';
import type { Config } from '../protocol/config';
import { isRecord } from '../protocol/json';
import { LIMITS } from '../protocol/limits';
import { compilePattern } from './pattern';
import { count, describeProblems, needs, settings, type Problem } from './problems';
import { suggest } from './suggest';
import { typePatternProblem } from './type-names';

type Path = readonly PropertyKey[];

export class ConfigError extends Error {
  override readonly name = 'ConfigError';

  constructor(readonly problems: readonly Problem[]) {
    super(describeProblems('the config has', problems));
  }
}

const DEFAULT_LANES = 16;
const NAME = /^[A-Za-z][A-Za-z0-9_-]{0,39}$/;
const NAME_RULE = 'must start with a letter and have at most 40 letters, digits, "-" or "_"';

const LONGEST_IDLE_SECONDS = 86_400;
const LONGEST_RETENTION_DAYS = 36_500;
const sleepRule = needs(`a number of seconds from 1 to ${LONGEST_IDLE_SECONDS}, or false to stay awake`);

const endpointName = z.string(needs('the name of an endpoint'));
const key = z.string(needs('a key, in quotes')).min(1, 'is empty').max(LIMITS.keyBytes, 'is too long for a key');

const schema = settings({
  $schema: z.string().optional(),
  name: z.string(needs('the name of the context')).regex(NAME, NAME_RULE),
  endpoints: z.record(
    z.string(),
    settings({
      lanes: count(LIMITS.lanesPerEndpoint).optional(),
      external: z.boolean(needs('true or false')).default(false),
      spread: z.array(z.array(key, needs('a list of keys')), needs('a list of lists of keys')).default([]),
    }),
    needs('an object with a field for each endpoint'),
  ),
  routes: z
    .array(
      settings({
        type: z.string(needs('a message type')).max(LIMITS.typeBytes),
        when: z.custom<Record<string, unknown>>().optional(),
        to: endpointName,
      }),
      needs('a list of routes'),
    )
    .max(LIMITS.routes, `has more than ${LIMITS.routes} routes; join some with "Prefix*", or split the context`)
    .default([]),
  subscriptions: z
    .record(z.string(), z.array(endpointName, needs('a list of endpoints')), needs('an object of event types'))
    .default({}),
  routers: count(LIMITS.routers).default(2),
  forwarding: z.enum(['auto', 'leader', 'parallel'], needs('"auto", "leader" or "parallel"')).default('auto'),
  sleepAfterSeconds: z
    .union([z.literal(false), z.number().min(1, sleepRule).max(LONGEST_IDLE_SECONDS, sleepRule)], sleepRule)
    .default(20),
  auditRetentionDays: count(LONGEST_RETENTION_DAYS).optional(),
});

/** Checks a config and fills in its defaults. Throws a ConfigError that lists every problem. */
export function parseConfig(input: unknown): Config {
  const bytes = Buffer.byteLength(JSON.stringify(input) ?? '');
  if (bytes > LIMITS.configBytes) {
    const message = `is ${bytes} bytes, and the limit is ${LIMITS.configBytes}; split the context`;
    throw new ConfigError([{ path: [], message }]);
  }
  const parsed = schema.safeParse(input);
  const problems: Problem[] = parsed.error?.issues.map(({ path, message }) => ({ path, message })) ?? [];
  // These run on the raw input, so that a wrong type in one place hides no problem in another.
  if (isRecord(input) && isRecord(input.endpoints)) {
    const report = (path: Path, message: string) => void problems.push({ path, message });
    checkEndpoints(input.endpoints, report);
    checkRules(input, Object.keys(input.endpoints), report);
  }
  if (!parsed.success || problems.length > 0) throw new ConfigError(problems);

  const { $schema, endpoints, ...rest } = parsed.data;
  const filled = Object.entries(endpoints).map(
    ([name, endpoint]) => [name, { ...endpoint, lanes: laneCount(endpoint) }] as const,
  );
  return { ...rest, endpoints: Object.fromEntries(filled) };
}

type Report = (path: Path, message: string) => void;

function laneCount({ external, lanes }: Record<string, unknown>): number {
  if (external) return 1;
  return typeof lanes === 'number' ? lanes : DEFAULT_LANES;
}

function checkEndpoints(endpoints: Record<string, unknown>, report: Report): void {
  const count = Object.keys(endpoints).length;
  if (count === 0) report(['endpoints'], 'is empty; add one, such as { "accounts": {} }');
  if (count > LIMITS.endpoints) report(['endpoints'], `has more than ${LIMITS.endpoints}; split the context`);
  let lanes = 0;
  let spreadKeys = 0;
  for (const [name, endpoint] of Object.entries(endpoints)) {
    const path = ['endpoints', name];
    if (!NAME.test(name)) report(path, `the name ${NAME_RULE}`);
    if (!isRecord(endpoint)) continue;
    lanes += Math.min(laneCount(endpoint), LIMITS.lanesPerEndpoint);
    const groups = Array.isArray(endpoint.spread) ? endpoint.spread.filter(Array.isArray) : [];
    if (endpoint.external === true && (groups.length > 0 || (endpoint.lanes ?? 1) !== 1)) {
      report(path, 'is external, which is one queue; remove "lanes" and "spread"');
    }
    groups.forEach((keys, index) => {
      spreadKeys += keys.length;
      if (keys.length <= laneCount(endpoint)) return;
      report([...path, 'spread', index], `has ${keys.length} keys, and each needs a lane; raise "lanes"`);
    });
  }
  if (lanes > LIMITS.lanes) report(['endpoints'], `have ${lanes} lanes in all; lower that to ${LIMITS.lanes}`);
  if (spreadKeys > LIMITS.placedKeys) report(['endpoints'], `spread ${spreadKeys} keys; ${LIMITS.placedKeys} can be`);
}

function checkRules({ routes, subscriptions }: Record<string, unknown>, endpoints: string[], report: Report): void {
  const checkEndpoint = (name: unknown, path: Path) => {
    if (typeof name !== 'string' || endpoints.includes(name)) return;
    report(path, `"${name}" is not an endpoint; ${suggest(name, endpoints)}`);
  };
  const checkType = (type: unknown, path: Path) => {
    const problem = typeof type === 'string' && typePatternProblem(type);
    if (problem) report(path, problem);
  };
  (Array.isArray(routes) ? routes : []).forEach((route: unknown, index) => {
    if (!isRecord(route)) return;
    checkType(route.type, ['routes', index, 'type']);
    checkEndpoint(route.to, ['routes', index, 'to']);
    if (route.when === undefined) return;
    compilePattern(route.when, (path, problem) => report(['routes', index, 'when', ...path], problem));
  });
  for (const [type, subscribers] of Object.entries(isRecord(subscriptions) ? subscriptions : {})) {
    checkType(type, ['subscriptions', type]);
    if (Array.isArray(subscribers)) subscribers.forEach((name, i) => checkEndpoint(name, ['subscriptions', type, i]));
  }
}
