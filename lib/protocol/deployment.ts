import * as z from 'zod/mini';
import { configSchema } from './config';
import { flag, Format, type Shape } from './format';

export const deploymentSchema = z.object({
  config: configSchema,
  /** What the deployed routers understand, so that a newer client sends them nothing else: see version.ts. */
  protocol: z.optional(z.number()),
  /** After an upgrade, until when the older protocol stays in force, so that the stack can be rolled back. */
  rollbackUntil: z.optional(z.number()),
  /** The deploy's grants let senders read their mailboxes: see mailbox.ts. */
  mailboxes: flag,
  entryQueueUrl: z.string(),
  /** Short, and different for each entry queue ever made: sequence numbers compare only within one queue. */
  entryId: z.string(),
  /** The UUID of the entry queue's event source mapping, if it has one. */
  mappingId: z.optional(z.string()),
  retryQueueUrl: z.string(),
  controlTopicArn: z.string(),
  eventsTopicArn: z.string(),
  /** The events topics of other contexts, which feed the entry queue as its own does. */
  followedTopicArns: z.optional(z.array(z.string())),
  /** By seat: the first is seat 1's. */
  inboxUrls: z.array(z.string()),
  /** By endpoint, in lane order. */
  laneUrls: z.record(z.string(), z.array(z.string())),
});

/** What a deploy made. The deploy hook stores it in the table, whose name is the context. */
export type Deployment = Shape<typeof deploymentSchema>;
export const DEPLOYMENT = new Format<Deployment>({ name: 'the deployment', schema: deploymentSchema });
