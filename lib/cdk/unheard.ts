// Warnings for a source or a followed context whose messages nothing in the config would get.
import { Validations } from 'aws-cdk-lib';
import type { Construct } from 'constructs';
import type { Config } from '../protocol/config';
import { typeMatches } from '../routing/rules';
import { bucketEventsOf, type SourceProps } from './source-props';

/** Whether some type fits both. Each is a type, or the start of one followed by `*`. */
const overlap = (one: string, other: string) => typeMatches(one, other) || typeMatches(other, one);

/** The types that fit none of the patterns. */
const unmatched = (types: readonly string[], patterns: readonly string[]) =>
  types.filter((type) => !patterns.some((pattern) => overlap(pattern, type)));

/** The types of a source's commands, where its props settle them. S3's `eventName` is the event's name without `s3:`. */
function typesOf(props: SourceProps): readonly string[] {
  return props.type === undefined ? bucketEventsOf(props).map((event) => event.replace(/^s3:/, '')) : [props.type];
}

export function warnOfUnroutedSource(scope: Construct, { routes, subscriptions }: Config, props: SourceProps): void {
  const named = [...routes.map(({ type }) => type), ...Object.keys(subscriptions)];
  for (const type of unmatched(typesOf(props), named)) {
    const problem = `No route or subscription matches "${type}", so each such message will be parked. Add one, or set "type".`;
    Validations.of(scope).addWarning('LanewayUnroutedSource', problem);
  }
}

export function warnOfUnheardEvents(scope: Construct, { subscriptions }: Config, types: readonly string[] = ['*']) {
  for (const type of unmatched(types, Object.keys(subscriptions))) {
    const problem = `It follows another context's "${type}" events, and has no subscription for them, so they will be dropped. Add one.`;
    Validations.of(scope).addWarning('LanewayUnheardEvents', problem);
  }
}
