export type { ShiftHandler } from '../hosting/lambda/shift-handler';
export type { AwsOptions, Credentials } from '../platform/aws/call';
export type { ConnectOptions } from '../platform/aws/connect';
export type { Log } from '../platform/ports';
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
export type { DelayOptions } from '../protocol/delays';
export type { Cause } from '../protocol/message';
export type { AttributeValues } from '../protocol/outgoing';
export type { SeatGroup, ShiftEvent } from '../protocol/seat';
export { Conflict } from '../state/aggregate';
export type { AggregateBase, BuiltInAggregate, Commit, Loaded, OwnAggregate, PublishedEvent } from '../state/aggregate';
export type { Schedule } from '../timers/schedule';
export { Rejected, RetryLater, Unavailable } from './errors';
export { lambdaNode } from './lambda';
export type { Health, Node } from './node';
export type {
  AnyCommand,
  Command,
  Context,
  DeepReadonly,
  EmitOptions,
  Handlers,
  HandlingOptions,
  Middleware,
  MiddlewareCommand,
  Queries,
  Query,
  QueryContext,
  RunOptions,
} from './options';
export type { RetryOptions, RetrySettings } from './retry/attempts';
export { startNode, type NodeOptions } from './start';
