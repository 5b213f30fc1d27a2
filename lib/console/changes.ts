// What the page can do. A read-only console refuses all of these.
import * as z from 'zod/mini';
import { isRefused, type DiscardSummary, type RetrySummary } from '../admin';
import { discardLines, erasureLines, OLD_BODY_LINE, misspeltType } from '../admin/words';
import { LIMITS } from '../protocol/limits';
import { checkName, InvalidMessage } from '../protocol/outgoing';
import { shorten } from '../text/lines';
import { counted, number } from '../text/numbers';
import type { JobResult, Jobs } from './jobs';
import { change, moveFields, optionalFlag, optionalText, selection, text, type ConsoleSession } from './operation';

const ANSWER_MS = 15_000;

const anyReason = z.string().check(z.trim(), z.maxLength(1000));
/** A change that destroys something, or stops or diverts traffic, is refused without a reason. */
const needsReason = { reason: anyReason.check(z.minLength(1)) };
const takesReason = { reason: z.optional(anyReason) };
/** `total` is what the operator was told beforehand. It is only for showing progress. */
const bulk = { selection, total: z.optional(z.int()) };
const redirectSource = { from: text, type: optionalText };

export function changes({ admin, who }: ConsoleSession, jobs: Jobs) {
  const by = (reason?: string) => ({ who, reason: reason || undefined });
  return {
    drain: change({ node: text, ...needsReason }, ({ node, reason }) => admin.drain(by(reason), node)),
    undrain: change({ node: text, ...takesReason }, ({ node, reason }) => admin.undrain(by(reason), node)),
    pause: change({ endpoint: text, ...needsReason }, ({ endpoint, reason }) => admin.pause(by(reason), endpoint)),
    resume: change({ endpoint: text, ...takesReason }, ({ endpoint, reason }) => admin.resume(by(reason), endpoint)),

    retry: change({ ...bulk, ...takesReason }, ({ selection, total, reason }) =>
      jobs.start('Retry', total, async (report) => {
        const onProgress = ({ failed, waiting }: RetrySummary) => report(failed + waiting);
        return retried(await admin.retry(by(reason), selection, { onProgress }));
      }),
    ),
    discard: change({ ...bulk, ...needsReason }, ({ selection, total, reason }) =>
      jobs.start('Discard', total, async (report) =>
        discarded(await admin.discard(by(reason), selection, { onProgress: report })),
      ),
    ),
    correct: change({ id: text, raw: z.string(), ifRevision: text, ...needsReason }, async (input) => {
      const actor = by(input.reason);
      const corrected = await admin.correctBody(actor, { record: input.id }, input.raw, input.ifRevision);
      if (isRefused(corrected)) return corrected;
      return jobs.start('Correct and retry', 1, async () => {
        const report = retried(await admin.retry(actor, { record: corrected.id }));
        return corrected.mayHaveApplied ? { lines: [...report.lines, OLD_BODY_LINE], isComplete: false } : report;
      });
    }),
    park: change({ endpoint: text, type: optionalText, key: optionalText, ...needsReason }, ({ reason, ...which }) =>
      admin.park(by(reason), which),
    ),
    addRedirect: change({ ...redirectSource, to: text, ...takesReason }, ({ reason, ...redirect }) =>
      admin.addRedirect(by(reason), redirect),
    ),
    removeRedirect: change({ ...redirectSource, ...needsReason }, ({ from, type, reason }) =>
      admin.removeRedirect(by(reason), from, type),
    ),

    /** It is always on condition of the revision that the operator has read. */
    setState: change(
      { aggregate: text, key: text, state: z.string(), version: z.optional(z.int()), ifRevision: text, ...needsReason },
      ({ aggregate, reason, ...state }) => admin.setState(by(reason), aggregate, state),
    ),
    pin: change({ key: text, endpoint: text, node: text, ...takesReason }, ({ reason, ...pin }) =>
      admin.pin(by(reason), pin),
    ),
    unpin: change({ key: text, endpoint: text, ...takesReason }, ({ key, endpoint, reason }) =>
      admin.unpin(by(reason), key, endpoint),
    ),
    cancelTimer: change({ key: text, id: text, ...needsReason }, ({ reason, ...timer }) =>
      admin.cancelTimers(by(reason), timer),
    ),
    erase: change({ key: text, ...needsReason }, ({ key, reason }) => {
      checkName('key', key, LIMITS.keyBytes);
      return jobs.start(`Erase ${shorten(key, 40)}`, undefined, async () => {
        const summary = await admin.erase(by(reason), [key]);
        return { lines: erasureLines(summary, 'the key'), isComplete: summary.complete && !summary.queuedAt.length };
      });
    }),
    send: change({ type: text, key: text, raw: z.string(), isQuery: optionalFlag }, async ({ isQuery, ...message }) => {
      if (isQuery) return admin.query(message, ANSWER_MS);
      const problem = (await admin.routeCheck())(message);
      if (problem?.code === 'misspelt-type') throw new InvalidMessage(misspeltType(message.type, problem.meant));
      return admin.request(message, ANSWER_MS);
    }),

    move: change({ ...moveFields, ...needsReason }, ({ reason, ...move }) =>
      admin.move(by(reason), { kind: 'move', ...move }),
    ),
  };
}

const GONE = 'Nothing that was chosen is parked any longer.';

function retried({ failed, waiting, stranded }: RetrySummary): JobResult {
  const left = Object.entries(stranded).map(
    ([name, count]) => `${counted(count, 'message')} left alone, since ${name} is gone. Add a redirect from it first.`,
  );
  const behind = waiting > 0 ? `, with ${number(waiting)} waiting` : '';
  const handed = `Handed over ${counted(failed, 'failed message')}${behind}. Any that fails again is parked again.`;
  const lines = [...(failed + waiting > 0 ? [handed] : []), ...left];
  return { lines: lines.length > 0 ? lines : [GONE], isComplete: left.length === 0 };
}

function discarded(summary: DiscardSummary): JobResult {
  const lines = discardLines(summary, { audit: 'The audit', state: "The key's screen" });
  return { lines: lines.length > 0 ? lines : [GONE], isComplete: summary.tooLate + summary.mayHaveApplied === 0 };
}
