// How much of the time that a command is parked counts towards its lateness, and so towards that of whatever it sends. See
// lib/protocol/lateness.ts.
import { latenessMs } from '../protocol/lateness';
import type { Message } from '../protocol/message';
import type { Parked } from '../protocol/parked';

/** The name of the error that parks a message whose receiver cannot tell whether it has applied it before. */
export const POSSIBLE_COPY = 'PossibleCopy';

/**
 * A record's message as it runs now. No copy of its sends can have been applied while none had gone out. An operator who
 * retries a possible copy has said that it is none, which excuses the time before it was parked too.
 */
export function withParkedTime(message: Message, record: Parked, now: number): Message {
  const { parkedAt, mayHaveSentAt = now, wasPossibleCopy } = record;
  const ms = wasPossibleCopy ? latenessMs(message, mayHaveSentAt) : mayHaveSentAt - parkedAt;
  return ms > 0 ? { ...message, excusedMs: (message.excusedMs ?? 0) + Math.round(ms) } : message;
}
