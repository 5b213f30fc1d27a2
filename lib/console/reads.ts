// What the page can look at.
import * as z from 'zod/mini';
import { bodyRevision, isRefused, needsRedirect, type Explanation } from '../admin';
import { isHashedId } from '../protocol/key';
import { LIMITS } from '../protocol/limits';
import { checkName } from '../protocol/outgoing';
import type { Jobs } from './jobs';
import { moveFields, optionalFlag, optionalText, postedRead, read, selection, text } from './operation';
import type { ConsoleSession } from './operation';
import { withSample, type History } from './samples';

const MOST_ROWS = 100;
/** A key can have any number of commands waiting, and its screen does not wait to count them all. */
const PARKED_COUNTED = 500;

const paging = { after: optionalText, limit: z.int().check(z.minimum(1), z.maximum(MOST_ROWS)) };

export function reads({ admin, clock, context, region, who, readOnly }: ConsoleSession, jobs: Jobs) {
  let history: History = { samples: [] };

  /** `explain` parses state, which would round long numbers, so each is read again as text. */
  const statesOf = async ({ key, state }: Explanation) => {
    const found = Object.keys(state).map(async (aggregate) => {
      const view = await admin.state(aggregate, key);
      return view ? [{ ...view, aggregate }] : [];
    });
    return (await Promise.all(found)).flat();
  };

  return {
    /** It asks nothing of AWS, so that the page can name the context even when AWS is out of reach. */
    session: read({}, () => ({ context, region, who, readOnly })),
    context: read({}, () => admin.context()),
    jobs: read({}, () => jobs.list()),

    /** Has a leader that is awake store its view every second. It wakes nothing, and keeps nothing awake. */
    watch: postedRead({}, async () => {
      await admin.keepViewFresh();
      const now = await admin.throughput();
      history = withSample(history, now, clock.wall());
      return { isAsleep: now.isAsleep, samples: history.samples };
    }),
    overview: read({ isQuick: optionalFlag }, ({ isQuick }) => admin.overview(isQuick)),

    failures: read({ selection, ...paging }, ({ selection, ...page }) => admin.failurePage(selection, page)),
    tally: read({ selection, after: optionalText, forRetry: optionalFlag }, ({ selection, ...request }) =>
      admin.tally(selection, request),
    ),
    failure: read({ id: text }, async ({ id }) => {
      const detail = await admin.failureDetail({ record: id });
      return isRefused(detail) ? detail : { ...detail, bodyRevision: bodyRevision(detail.raw) };
    }),
    waiting: read({ id: text, ...paging }, ({ id, ...page }) => admin.waitingPage(id, page)),
    heldBack: read({}, async () => ({ groups: await admin.heldBack({}), napping: await admin.napping() })),
    redirects: read({}, () => admin.uncountedRedirects()),
    redirectCounts: read({}, (_, signal) => admin.redirects(signal)),

    key: read({ key: text }, async ({ key }) => {
      checkName('key', key, LIMITS.keyBytes);
      const explanation = await admin.explain(key, PARKED_COUNTED);
      const { state: _, ...rest } = explanation;
      const states = await statesOf(explanation);
      // Heartbeats name some keys by their hash. Whatever is stored under a hash has the key itself.
      const holders = Object.values(rest.endpoints).flatMap(({ heldBy }) => heldBy ?? []);
      const isHash = isHashedId(key);
      const hashOf = [...states, ...rest.timers, ...holders].find((stored) => isHash && stored.key !== key)?.key;
      return { ...rest, mostCounted: PARKED_COUNTED, states, isHash, hashOf };
    }),
    aggregates: read({}, async () => [...(await admin.aggregates()).keys()].sort()),
    states: read({ aggregate: text, search: optionalText, ...paging }, ({ aggregate, search, ...page }) =>
      admin.statePage({ aggregate, search }, page),
    ),

    routes: read({}, () => admin.routes()),
    trace: postedRead({ type: optionalText, raw: z.string(), published: optionalFlag }, (input) => admin.trace(input)),
    planMove: read({ ...moveFields, checkNodes: z.boolean() }, ({ checkNodes, ...move }) =>
      admin.planMove({ kind: 'move', ...move }, { checkNodes }),
    ),
    moveProgress: read({ generation: z.int() }, ({ generation }) => admin.moveProgress(generation)),
    moveLeftovers: read(
      { steps: z.array(z.strictObject({ type: text, from: text, to: text })), unordered: z.boolean() },
      async (plan, signal) => {
        const leftovers = await admin.moveLeftovers({ ...plan, earlierSteps: [], pausedSources: [] }, signal);
        return leftovers.map((leftover) => ({ ...leftover, needsRedirect: needsRedirect(leftover) }));
      },
    ),

    audit: read({ search: optionalText, ...paging }, ({ search, ...page }) => admin.auditPage(search, page)),
    auditEntry: read({ id: text }, ({ id }) => admin.auditEntry(id)),
  };
}
