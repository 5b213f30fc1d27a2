import type { Answer, QueryAnswer } from '../client/answers';
import { openClient } from '../client/client';
import { Ingress } from '../messaging/ingress';
import { Notifier } from '../platform/async/time';
import type { Ports } from '../platform/ports';
import type { DelayOptions } from '../protocol/delays';
import { lazyBody } from '../protocol/entry';
import type { Prepared } from '../protocol/outgoing';
import { currentGeneration } from '../protocol/routing-table';
import { readDeployment } from '../routing/deployment-store';
import { applyDeployment } from '../routing/generations';
import { endpointsFor, namedTypes, routesFor } from '../routing/rules';

/** How far the reading of commands runs ahead of SQS. The further, the more keys there are to send side by side. */
const READ_AHEAD = { commands: 10_000, bytes: 16 * 1024 * 1024 };

export interface RawCommand extends DelayOptions {
  readonly type: string;
  readonly key: string;
  /** @default a random one */
  readonly id?: string;
  /** The body as text. It is sent untouched, so its numbers keep every digit. */
  readonly raw: string;
}

/** Why the config has no route for a command. */
export type RouteProblem =
  /** The type is a known one in another case or with stray marks, so no deploy is likely to bring a route for it. */
  | { readonly code: 'misspelt-type'; readonly meant: string }
  | { readonly code: 'unknown-type'; readonly known: readonly string[] }
  /** The type has routes, and the pattern of none matches the body. */
  | { readonly code: 'unmatched-body' };

export type RouteCheck = (command: Pick<RawCommand, 'type' | 'raw'>) => RouteProblem | undefined;

/** A command that is ready to be sent, with its line in the file that it came from. */
export type NumberedCommand = readonly [line: number, message: Prepared];

export interface BulkResult {
  readonly sent: number;
  /** The first line that could not be sent. All the lines before it were, and some after it may have been. */
  readonly failure?: { readonly line: number; readonly error: unknown };
}

const lettersOf = (type: string) =>
  type
    .normalize('NFKC')
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]/gu, '');

/** Reads the config once, and returns a check that can be run on any number of commands. */
export async function loadRouteCheck(ports: Ports): Promise<RouteCheck> {
  const { rules } = currentGeneration(applyDeployment(undefined, await readDeployment(ports), ''));
  const known = namedTypes(rules);
  const spellings = new Map(known.filter((type) => !type.endsWith('*')).map((type) => [lettersOf(type), type]));
  return ({ type, raw }) => {
    if (endpointsFor(rules, { type }, lazyBody(raw))) return undefined;
    if (routesFor(rules.routes, type).length > 0) return { code: 'unmatched-body' };
    const meant = spellings.get(lettersOf(type));
    return meant ? { code: 'misspelt-type', meant } : { code: 'unknown-type', known };
  };
}

export async function sendCommand(ports: Ports, { type, key, ...options }: RawCommand): Promise<{ id: string }> {
  return (await openClient(ports)).send(type, key, undefined, options);
}

export async function requestCommand(
  ports: Ports,
  { type, key, ...options }: RawCommand,
  timeoutMs?: number,
): Promise<Answer> {
  return (await openClient(ports)).request(type, key, undefined, { ...options, timeoutMs });
}

export async function askQuery(
  ports: Ports,
  { type, key, raw }: Pick<RawCommand, 'type' | 'key' | 'raw'>,
  timeoutMs?: number,
): Promise<QueryAnswer> {
  return (await openClient(ports)).query(type, key, undefined, { raw, timeoutMs });
}

/** Stops at the first failure, so that no command overtakes an earlier one of its key. */
export async function sendAll(
  ports: Ports,
  commands: AsyncIterable<NumberedCommand>,
  onProgress?: (sent: number) => void,
): Promise<BulkResult> {
  const sender = new Ingress(ports, await readDeployment(ports)).commands;
  const settled = new Notifier(ports.clock);
  const ahead = { commands: 0, bytes: 0 };
  let sent = 0;
  let failure: BulkResult['failure'];
  for await (const [line, message] of commands) {
    while (ahead.commands >= READ_AHEAD.commands || ahead.bytes >= READ_AHEAD.bytes) await settled.wait();
    if (failure) break;
    const bytes = message.body.length;
    ahead.commands++;
    ahead.bytes += bytes;
    const settle = (error?: unknown) => {
      if (error && line < (failure?.line ?? Infinity)) failure = { line, error };
      if (!error && ++sent % 100 === 0) onProgress?.(sent);
      ahead.commands--;
      ahead.bytes -= bytes;
      settled.notify();
    };
    sender.send(message).then(() => settle(), settle);
  }
  while (ahead.commands > 0) await settled.wait();
  return { sent, failure };
}
