import { isRecord } from './json';
import type { Attribute, Attributes } from './message';

/** What SNS delivers to a queue without raw delivery. */
export type SnsEnvelope = Record<string, unknown> & { readonly TopicArn: string; readonly Message: string };

export function isSnsEnvelope(body: unknown): body is SnsEnvelope {
  return isRecord(body) && typeof body.TopicArn === 'string' && typeof body.Message === 'string';
}

/** The message as it was published. */
export function openSnsEnvelope({ Message, MessageAttributes }: SnsEnvelope): { body: string; attributes: Attributes } {
  const entries = Object.entries(isRecord(MessageAttributes) ? MessageAttributes : {});
  const converted = entries.flatMap(([name, attribute]): [string, Attribute][] =>
    isRecord(attribute) && typeof attribute.Type === 'string' && typeof attribute.Value === 'string'
      ? [[name, { type: attribute.Type, value: attribute.Value }]]
      : [],
  );
  return { body: Message, attributes: Object.fromEntries(converted) };
}
