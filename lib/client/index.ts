import { AWS_OPTION_NAMES, checkOptionNames } from '../config/options';
import { connect, giveUp, type ConnectOptions } from '../platform/aws/connect';
import type { Messages } from '../protocol/declarations';
import { openClient, type Client } from './client';

export type { AwsOptions, Credentials } from '../platform/aws/call';
export type { ConnectOptions } from '../platform/aws/connect';
export { command, event, message, query } from '../protocol/declarations';
export type {
  AsJson,
  BodyAnd,
  CanReturn,
  CompileError,
  Declaration,
  DeclarationOf,
  InputOf,
  KindErrors,
  MessageKind,
  Messages,
  MustBe,
  OutputOf,
  TypeIn,
  Unchecked,
  ValueOf,
} from '../protocol/declarations';
export { InvalidMessage, type AttributeValues } from '../protocol/outgoing';
export type { DelayOptions } from '../protocol/delays';
export type { QueryResult, Result } from '../protocol/results';
export type { Answer, QueryAnswer } from './answers';
export type {
  Client,
  CommandOptions,
  QueryOptions,
  RequestOptions,
  ResultOptions,
  SendOptions,
  StoredState,
} from './client';
export { NotSent } from '../messaging/ordered-sender';

export interface ClientOptions<M extends Messages = Messages> extends ConnectOptions {
  /** Declarations that types and bodies are checked against. @default nothing is checked */
  readonly messages?: M;
}

/** Connects to a context, to send commands, publish events and read state. */
export async function createClient<M extends Messages = Messages>(options: ClientOptions<M> = {}): Promise<Client<M>> {
  checkOptionNames('createClient', options, ['context', 'aws', 'messages']);
  checkOptionNames('aws', options.aws, AWS_OPTION_NAMES);
  // A client reports through its promises, and logs nothing.
  const connection = connect(options, { info() {}, warn() {} });
  const client = await openClient(connection, options.messages).catch((error: unknown) => giveUp(connection, error));
  return { ...client, close: () => client.close().finally(connection.close) };
}
