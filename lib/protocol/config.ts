import * as z from 'zod/mini';
import { Format } from './format';

/** An EventBridge-style pattern: each field holds a list of alternatives, or a pattern for a nested object. */
export type Pattern = Readonly<Record<string, unknown>>;

export interface Route {
  /** A type, or a prefix of types followed by `*`. */
  readonly type: string;
  /** An EventBridge-style pattern on the JSON body. Omitted: every body matches. */
  readonly when?: Pattern;
  readonly to: string;
}

export interface EndpointConfig {
  /** How many FIFO queues the endpoint has, and so the most nodes that can share its work. @default 16 */
  readonly lanes?: number;
  /** The endpoint is one existing SQS queue, read by something other than Laneway. @default false */
  readonly external?: boolean;
  /** Groups of keys. The keys of a group are kept on different nodes. @default none */
  readonly spread?: readonly (readonly string[])[];
}

/** A context, as users write it. */
export interface LanewayConfig {
  readonly name: string;
  readonly endpoints: Readonly<Record<string, EndpointConfig>>;
  /** The first match wins. @default none */
  readonly routes?: readonly Route[];
  /** Event type (or prefix and `*`) to the endpoints that get a copy. @default none */
  readonly subscriptions?: Readonly<Record<string, readonly string[]>>;
  /** Seats for routers: one leads and the others stand by. @default 2 */
  readonly routers?: number;
  /**
   * Who forwards from the entry queue: always the leader, always Lambda's event source mapping, or whichever suits the
   * traffic. @default "auto"
   */
  readonly forwarding?: 'auto' | 'leader' | 'parallel';
  /** How long Lambda nodes and routers go on running without work. `false`: they never sleep. @default 20 */
  readonly sleepAfterSeconds?: number | false;
  /** How long an audit record is kept, with the body or the state that it holds. @default for ever */
  readonly auditRetentionDays?: number;
}

/** A valid config with its defaults filled in. An external endpoint has one lane: its queue. */
export interface Config extends Required<Omit<LanewayConfig, 'sleepAfterSeconds' | 'auditRetentionDays'>> {
  readonly auditRetentionDays?: number;
  /** A config that the first release stored has none, and never sleeps. */
  readonly sleepAfterSeconds?: number | false;
  readonly endpoints: Readonly<Record<string, Required<EndpointConfig>>>;
}

export const routeSchema = z.object({
  type: z.string(),
  when: z.optional(z.record(z.string(), z.unknown())),
  to: z.string(),
});

/** The shape of a config as it is stored. Whether it makes sense was checked before, by `parseConfig`. */
export const configSchema = z.object({
  name: z.string(),
  endpoints: z.record(
    z.string(),
    z.object({ lanes: z.number(), external: z.boolean(), spread: z.array(z.array(z.string())) }),
  ),
  routes: z.array(routeSchema),
  subscriptions: z.record(z.string(), z.array(z.string())),
  routers: z.number(),
  forwarding: z.enum(['auto', 'leader', 'parallel']),
  sleepAfterSeconds: z.optional(z.union([z.number(), z.literal(false)])),
  auditRetentionDays: z.optional(z.number()),
});

export const CONFIG = new Format<Config>({ name: 'the config', schema: configSchema });
