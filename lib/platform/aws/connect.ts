import { randomUUID } from 'node:crypto';
import { isMissingContext, noSuchContext } from '../missing-context';
import { ServiceError, type Log, type Ports } from '../ports';
import type { AwsOptions } from './call';
import { systemClock } from './clock';
import { sqsQueues } from './queues';
import { dynamoStore } from './store';
import { snsTopics } from './topics';

export interface ConnectOptions {
  /** The stack's Context output. @default the environment's LANEWAY_CONTEXT */
  readonly context?: string;
  /** @default the SDK's own settings */
  readonly aws?: AwsOptions;
}

/** The ports of one context on AWS. */
export interface Connection extends Ports {
  /** The name of the context's table. */
  readonly context: string;
  region(): Promise<string>;
  close(): void;
}

export function connect({ context = process.env.LANEWAY_CONTEXT, aws = {} }: ConnectOptions, log: Log): Connection {
  if (!context) {
    throw new Error(
      "no context is named; set LANEWAY_CONTEXT to the stack's Context output, or to what `laneway local` prints",
    );
  }
  const services = { queues: sqsQueues(aws), topics: snsTopics(aws), store: dynamoStore(context, aws) };
  return {
    ...services,
    context,
    log,
    clock: systemClock,
    newId: randomUUID,
    random: Math.random,
    region: services.store.region,
    close: () => Object.values(services).forEach((service) => service.close()),
  };
}

/** Closes a connection whose first use has failed, and throws that error, in plain words if the context is a wrong one. */
export async function giveUp(connection: Connection, cause: unknown): Promise<never> {
  connection.close();
  if (!(cause instanceof ServiceError && isMissingContext(cause))) throw cause;
  const advice = noSuchContext(connection.context, await connection.region());
  throw new ServiceError(cause.service, cause.code, false, advice, { cause });
}
