import { LRUCache } from 'lru-cache';
import type { Ingress } from '../messaging/ingress';
import { readOwnResult, readResult } from '../messaging/results';
import { isTransient } from '../platform/async/retry';
import { sleep } from '../platform/async/time';
import type { Ports } from '../platform/ports';
import type { Deployment } from '../protocol/deployment';
import type { Signal } from '../protocol/entry';
import { toSqsId } from '../protocol/key';
import { isTicket } from '../protocol/mailbox';
import { worthOf, type Inquiry, type QueryResult, type Result, type StoredResult } from '../protocol/results';
import { hasCurrentProtocol } from '../protocol/version';
import { Inquiries } from './inquiries';
import { Mailboxes, pauseAfter } from './mailboxes';

/** `unknown`: nothing yet. The command is on its way all the same, and `result` asks again. */
export type Answer<Value = unknown> = { readonly id: string } & (Result<Value> | { readonly status: 'unknown' });

/** `unknown`: no answer came in time. The query is dropped, and asking again is always safe. */
export type QueryAnswer<Value = unknown> = { readonly id: string } & (
  QueryResult<Value> | { readonly status: 'unknown' }
);

/** A request that has gone. `copy` differs from the id if that may have been used before. */
export interface SentRequest extends Pick<Inquiry, 'id' | 'type' | 'key'> {
  readonly copy?: string;
  readonly raw: string;
}

/** Most requests are answered by then, and so cost no inquiry. */
const INQUIRE_AFTER_MS = 1000;
/** A node answers an inquiry in the result's own item, and seldom sooner than this. */
const INQUIRY_ANSWER_MS = 40;
/** Escaped as JSON, a body of this many characters still fits in one message. */
const INQUIRY_BODY_LENGTH = 300_000;
const UNANSWERED_BYTES = 4 * 1024 * 1024;
const INQUIRY_BYTES = 400;
/** For how long a result of `discarded` waits for a node to say whether the command has been applied since. A context can wake in this time. */
const CONFIRM_MS = 5000;
/** A result under a caller's own id needs an item of its own. A letter as well pays off once this many callers share the looks. */
const CALLERS_FOR_LETTERS = 4;

/** `requestedAt` is when the request that it asks about was sent, by the client's own clock. */
type InquirySignal = Extract<Signal, { kind: 'inquiry' }> & { readonly requestedAt?: number };

/** Waits for results, and takes none that is true only of an earlier copy of the request. */
export class Answers {
  /** The copies that have not been answered in time, for when their sender asks again. */
  private readonly unanswered = new LRUCache<string, InquirySignal>({
    maxSize: UNANSWERED_BYTES,
    sizeCalculation: ({ raw = '' }) => INQUIRY_BYTES + raw.length,
  });
  private readonly mailboxes: Mailboxes;
  private readonly inquiries: Inquiries;
  private waiting = 0;
  /** The requests under callers' own ids that have been named since one last began to wait. */
  private unsent = 0;

  constructor(
    private readonly ports: Ports,
    private readonly ingress: Ingress,
    private readonly deployment: Deployment,
  ) {
    this.mailboxes = new Mailboxes(ports);
    this.inquiries = new Inquiries(ports.clock);
  }

  /** The id of a request or query, and the name of this copy of it, which together say where its answer is to go. */
  name(chosenId?: string): { id: string; copy?: string } {
    const { ports, deployment } = this;
    if (chosenId === undefined) {
      const ticket = deployment.mailboxes && this.mailboxes.newTicket();
      return { id: ticket ?? ports.newId(), copy: ticket };
    }
    if (!hasCurrentProtocol(deployment)) return { id: chosenId };
    const isShared = deployment.mailboxes && this.waiting + ++this.unsent >= CALLERS_FOR_LETTERS;
    return { id: chosenId, copy: isShared ? this.mailboxes.newTicket() : ports.newId() };
  }

  async toRequest({ raw, copy, ...request }: SentRequest, timeoutMs: number): Promise<Answer> {
    const { key, id } = request;
    // Only an id that the caller has chosen can have been used before.
    if (copy === undefined || copy === id) return answerOf(id, await this.poll(request, timeoutMs, undefined, copy));
    const body = raw.length > INQUIRY_BODY_LENGTH ? undefined : raw;
    const inquiry = {
      kind: 'inquiry',
      about: { ...request, copy },
      raw: body,
      requestedAt: this.ports.clock.now(),
    } as const;
    const stored = await this.poll(request, timeoutMs, inquiry, copy);
    if (stored) this.unanswered.delete(nameOf(key, id));
    else this.unanswered.set(nameOf(key, id), inquiry);
    return answerOf(id, stored?.only?.copy === copy ? stored : await this.checkDiscard(key, id, stored));
  }

  async toQuery(query: Pick<Inquiry, 'key' | 'id'>, timeoutMs: number): Promise<QueryAnswer> {
    return {
      id: query.id,
      status: 'unknown',
      ...(await this.poll(query, timeoutMs, undefined, query.id)),
    } as QueryAnswer;
  }

  async toEarlierRequest(key: string, id: string, timeoutMs: number): Promise<Answer> {
    const stored = await this.poll({ key, id }, timeoutMs, this.unanswered.get(nameOf(key, id)));
    return answerOf(id, await this.checkDiscard(key, id, stored));
  }

  /** A discarded command may have been sent again with no request, and then no result has taken the place of `discarded`. */
  private async checkDiscard(key: string, id: string, stored: StoredResult | undefined) {
    if (stored?.status !== 'discarded' || stored.type === undefined) return stored;
    const { type, endpoint, only } = stored;
    const alsoAt = [endpoint ?? [], only?.alsoAt ?? []].flat();
    const about = { id, key, type, copy: this.ports.newId(), alsoAt, firstSentAt: only?.sentAt };
    const answered = await this.poll(about, CONFIRM_MS, { kind: 'inquiry', about });
    return answered ?? { ...stored, mayHaveApplied: true as const };
  }

  /** With a ticket, the caller waits at its mailbox, and looks at the result's own item only now and then. */
  private async poll(
    request: Pick<Inquiry, 'key' | 'id'>,
    timeoutMs: number,
    inquiry?: InquirySignal,
    ticket?: string,
  ): Promise<StoredResult | undefined> {
    const { ports } = this;
    const startedAt = ports.clock.now();
    const watch = isTicket(ticket) && timeoutMs > 0 ? this.mailboxes.watch(ticket, request) : undefined;
    let inOwnItem: StoredResult | undefined;
    let inquiredAt = -Infinity;
    let wasUnconfirmed = false;
    let endInquiry: ((wasNeeded: boolean) => void) | undefined;
    const inquire = ({ requestedAt, ...signal }: InquirySignal) => {
      inquiredAt = ports.clock.now();
      const about = {
        ...signal.about,
        waitedMs: requestedAt === undefined ? undefined : Math.ceil(inquiredAt - requestedAt),
      };
      // If it cannot be sent, the answer is `unknown`, which is true.
      this.ingress.signal(toSqsId(request.key), { ...signal, about }).catch(() => undefined);
      watch?.wake();
    };
    this.waiting++;
    this.unsent = 0;
    try {
      for (let waitedMs = 0; ;) {
        const untilMs = Math.min(inquiry && !endInquiry ? INQUIRE_AFTER_MS : Infinity, timeoutMs);
        const inquiredMs = Math.max(ports.clock.now() - inquiredAt, INQUIRY_ANSWER_MS);
        const mailed = watch && (await watch.next(Math.min(untilMs - waitedMs, inquiredMs)));
        if (mailed) return mailed;
        const isWatched = watch && ticket === request.id && ports.clock.now() - startedAt < timeoutMs;
        // The command has gone, so a passing fault must not look like a failure to send it.
        const stored = await (isWatched ? readOwnResult : readResult)(ports, request).catch((error: unknown) => {
          if (!isTransient(error)) throw error;
          return undefined;
        });
        const worth = worthOf(stored, inquiry && this.askedBy(inquiry));
        if (worth === 'answer') return (inOwnItem = stored);
        wasUnconfirmed ||= worth === 'unconfirmed';
        waitedMs = ports.clock.now() - startedAt;
        if (inquiry && (stored || waitedMs >= Math.min(INQUIRE_AFTER_MS, timeoutMs)))
          endInquiry ??= this.inquiries.add(request.key, () => inquire(inquiry));
        // With no word from a node, it is still true that the command has been applied. A rejection may not be the last word.
        if (waitedMs >= timeoutMs) return worth === 'unconfirmed' && stored?.status !== 'rejected' ? stored : undefined;
        if (!watch) await sleep(ports.clock, Math.min(Math.max(pauseAfter(waitedMs), 5), timeoutMs - waitedMs));
      }
    } finally {
      this.waiting--;
      watch?.end(inOwnItem !== undefined);
      // An inquiry brings a handler's value only by confirming it, so any other such request was only slow.
      endInquiry?.(inOwnItem !== undefined && (inOwnItem.status !== 'handled' || wasUnconfirmed));
    }
  }

  /** The copy that an inquiry is about, with its time by the wall clock. */
  private askedBy({ about: { copy }, requestedAt }: InquirySignal) {
    const { clock } = this.ports;
    return { copy, requestedAt: requestedAt === undefined ? undefined : clock.wall() - (clock.now() - requestedAt) };
  }
}

function answerOf(id: string, stored: StoredResult | undefined): Answer {
  const { only, confirmed, type, endpoint, ...result }: Record<string, unknown> = { status: 'unknown', ...stored };
  return { id, ...result } as Answer;
}

const nameOf = (key: string, id: string) => `${toSqsId(key)} ${toSqsId(id)}`;
