import { checkOptionNames } from '../config/options';
import { parseConfig } from '../config/parse';
import type { RunOptions } from '../node/options';
import { checkOptions } from '../node/options-schema';
import type { Log } from '../platform/ports';
import type { Config, LanewayConfig } from '../protocol/config';
import type { Messages, Unchecked } from '../protocol/declarations';

export interface TestContextOptions<M extends Messages = Messages> {
  /** As in `laneway.json`. */
  readonly config: LanewayConfig;
  /** The options of `startNode`, one for each endpoint that is to run. What the others get is kept for `delivered`. */
  readonly nodes: readonly (RunOptions<Unchecked, Unchecked> & { readonly log?: Log })[];
  /** Declarations that the test's own messages are checked against. @default nothing is checked */
  readonly messages?: M;
  /** What the virtual clock shows at first. @default `Date.now()` */
  readonly startAt?: number | Date;
  /** Told the virtual time at first, and whenever it moves, so that a test can have `Date` follow. @default nothing */
  readonly onTimeChange?: (now: number) => void;
}

export type NodeSpec = RunOptions & { readonly log?: Log };

/** The options with their defaults filled in. Throws if anything is wrong with them. */
export function contextSettingsOf<M extends Messages>(options: TestContextOptions<M>) {
  checkOptionNames('testContext', options, ['config', 'nodes', 'messages', 'startAt', 'onTimeChange']);
  if (Array.isArray(options.config))
    throw new TypeError('testContext runs one context; test each by itself, or run them together with startLocal');
  const nodes: readonly NodeSpec[] = options.nodes;
  const config = configFor(parseConfig(options.config), nodes);
  return { ...options, nodes, config, startAt: timeOf('startAt', options.startAt ?? Date.now()) };
}

/** Checks the nodes, and makes each endpoint that has none an external one, whose messages a test can look at. */
function configFor(config: Config, nodes: readonly NodeSpec[]): Config {
  if (!Array.isArray(nodes))
    throw new TypeError('nodes must be a list, with the options of startNode for each endpoint');
  const served = new Set<string>();
  for (const node of nodes) {
    checkOptions(node);
    if (served.has(node.endpoint))
      throw new TypeError(`there are two nodes of ${node.endpoint}; a test runs one, so leave the other out`);
    served.add(node.endpoint);
  }
  const endpoints = Object.entries(config.endpoints).map(([name, endpoint]) => [
    name,
    { lanes: 1, spread: [], external: endpoint.external || !served.has(name) },
  ]);
  return { ...config, endpoints: Object.fromEntries(endpoints) };
}

export function timeOf(what: string, time: number | Date): number {
  const ms = typeof time === 'string' ? NaN : Math.ceil(Number(time));
  if (Number.isFinite(ms)) return ms;
  throw new TypeError(`${what} is ${String(time)}; give a Date, or milliseconds since 1970`);
}
