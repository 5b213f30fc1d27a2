import { LRUCache } from 'lru-cache';
import type { Ingress } from '../messaging/ingress';
import { readResult } from '../messaging/results';
import { isTransient } from '../platform/async/retry';
import { sleep } from '../platform/async/time';
import type { Ports } from '../platform/ports';
import type { Signal } from '../protocol/entry';
import { toSqsId } from '../protocol/key';
import { isTrueOf, type Inquiry, type QueryResult, type Result, type StoredResult } from '../protocol/results';

/** `unknown`: nothing yet. The command is on its way all the same, and `result` asks again. */
export type Answer<Value = unknown> = { readonly id: string } & (Result<Value> | { readonly status: 'unknown' });

/** `unknown`: no answer came in time. The query is dropped, and asking again is always safe. */
export type QueryAnswer<Value = unknown> = { readonly id: string } & (
  QueryResult<Value> | { readonly status: 'unknown' }
);

/** A request that has gone. `copy` is set if its id may have been used before. */
export interface SentRequest extends Pick<Inquiry, 'id' | 'type' | 'key'> {
  readonly copy?: string;
  readonly raw: string;
}

/** Most requests are answered by then, and so cost no inquiry. */
const INQUIRE_AFTER_MS = 1000;
/** Escaped as JSON, a body of this many characters still fits in one message. */
const INQUIRY_BODY_LENGTH = 300_000;
const UNANSWERED_BYTES = 4 * 1024 * 1024;
const INQUIRY_BYTES = 400;
/** For how long a result of `discarded` waits for a node to say whether the command has been applied since. */
const CONFIRM_MS = 2000;

type InquirySignal = Extract<Signal, { kind: 'inquiry' }>;

/** Waits for results, and takes none that is true only of an earlier copy of the request. */
export class Answers {
  /** The copies that have not been answered in time, for when their sender asks again. */
  private readonly unanswered = new LRUCache<string, InquirySignal>({
    maxSize: UNANSWERED_BYTES,
    sizeCalculation: ({ raw = '' }) => INQUIRY_BYTES + raw.length,
  });

  constructor(
    private readonly ports: Ports,
    private readonly ingress: Ingress,
  ) {}

  async toRequest({ raw, copy, ...request }: SentRequest, timeoutMs: number): Promise<Answer> {
    const { key, id } = request;
    if (copy === undefined) return answerOf(id, await this.poll(request, timeoutMs));
    const body = raw.length > INQUIRY_BODY_LENGTH ? undefined : raw;
    const inquiry = { kind: 'inquiry', about: { ...request, copy }, raw: body } as const;
    const stored = await this.poll(request, timeoutMs, inquiry);
    if (stored) this.unanswered.delete(nameOf(key, id));
    else this.unanswered.set(nameOf(key, id), inquiry);
    return answerOf(id, stored);
  }

  async toQuery(query: Pick<Inquiry, 'key' | 'id'>, timeoutMs: number): Promise<QueryAnswer> {
    return { id: query.id, status: 'unknown', ...(await this.poll(query, timeoutMs)) } as QueryAnswer;
  }

  async toEarlierRequest(key: string, id: string, timeoutMs: number): Promise<Answer> {
    const stored = await this.poll({ key, id }, timeoutMs, this.unanswered.get(nameOf(key, id)));
    if (stored?.status !== 'discarded' || stored.type === undefined) return answerOf(id, stored);
    // A discarded command may have been sent again with no request, and then no result has taken this one's place.
    const about = { id, key, type: stored.type, copy: this.ports.newId() };
    return answerOf(id, (await this.poll(about, CONFIRM_MS, { kind: 'inquiry', about })) ?? stored);
  }

  private async poll(
    request: Pick<Inquiry, 'key' | 'id'>,
    timeoutMs: number,
    inquiry?: InquirySignal,
  ): Promise<StoredResult | undefined> {
    const { ports } = this;
    const startedAt = ports.clock.now();
    for (let unsent = inquiry; ;) {
      // The command has gone, so a passing fault must not look like a failure to send it.
      const stored = await readResult(ports, request).catch((error: unknown) => {
        if (!isTransient(error)) throw error;
      });
      if (stored && stored.status !== 'unknown' && (!inquiry || isTrueOf(stored, inquiry.about.copy))) return stored;
      const waitedMs = ports.clock.now() - startedAt;
      if (unsent && (stored || waitedMs >= Math.min(INQUIRE_AFTER_MS, timeoutMs))) {
        // If it cannot be sent, the answer is `unknown`, which is true.
        this.ingress.signal(toSqsId(request.key), unsent).catch(() => undefined);
        unsent = undefined;
      }
      if (waitedMs >= timeoutMs) return undefined;
      // Looking again after a fifth of the time waited adds at most that to it, for few reads.
      await sleep(ports.clock, Math.min(Math.max(waitedMs / 5, 5), 1000, timeoutMs - waitedMs));
    }
  }
}

function answerOf(id: string, stored: StoredResult | undefined): Answer {
  const { only, type, ...result } = { only: undefined, type: undefined, status: 'unknown', ...stored };
  return { id, ...result } as Answer;
}

const nameOf = (key: string, id: string) => `${toSqsId(key)} ${toSqsId(id)}`;
