// What those who start a local stack and the stack itself agree on.

/** A context of `laneway local` is called this, followed by its config's name. */
export const LOCAL_PREFIX = 'laneway-local-';

/** How to reach one context on the embedded AWS. */
export interface LocalAddress {
  /** The environment for other processes: nodes, clients and the command. */
  readonly env: Readonly<Record<string, string>>;
  /** The same as options, for `startNode` and `createClient` in this process. `aws` also suits the SDK's clients. */
  readonly options: {
    readonly context: string;
    readonly aws: {
      readonly endpoint: string;
      readonly region: string;
      readonly credentials: { readonly accessKeyId: string; readonly secretAccessKey: string };
    };
  };
  /** The queue's URL for each external endpoint. */
  readonly externalQueues: Readonly<Record<string, string>>;
}

export interface LocalSettings {
  /** For a context's name, the contexts whose events it follows. @default each follows all the others */
  readonly follows?: Readonly<Record<string, readonly string[]>>;
  /** How many routers run for each context. @default its config's `routers` */
  readonly routers?: number;
  /** The one loopback port for SQS, SNS and DynamoDB. @default a free one */
  readonly port?: number;
}
