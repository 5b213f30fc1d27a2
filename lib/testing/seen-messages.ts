import { checkOptionNames } from '../config/options';
import type { Unchecked } from '../protocol/declarations';
import { parseJson } from '../protocol/json';
import type { Cause, Message } from '../protocol/message';

/** A command or event that has passed through the context. */
export interface SeenMessage {
  readonly id: string;
  readonly type: string;
  readonly key: string;
  /** The parsed JSON, or undefined if `raw` is not JSON. */
  readonly body: Unchecked;
  readonly raw: string;
  readonly sentAt: number;
  /** The command whose handler sent it, if any did. */
  readonly cause?: Cause;
}

/** Each field that is given must match. */
export interface MessageFilter {
  readonly type?: string;
  readonly key?: string;
}

export function matching(messages: readonly Message[], filter: MessageFilter = {}): SeenMessage[] {
  checkOptionNames('the filter', filter, ['type', 'key']);
  return messages
    .filter(({ type, key }) => (filter.type ?? type) === type && (filter.key ?? key) === key)
    .map(({ id, type, key, raw, sentAt, cause }) => ({ id, type, key, body: parseJson(raw), raw, sentAt, cause }));
}
