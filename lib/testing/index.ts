export type { Failure, Selection } from '../admin/failures';
export type { RetrySummary } from '../admin/retry';
export type { Timer, TimerSelection } from '../admin/timers';
export type { Answer, QueryAnswer } from '../client/answers';
export type {
  Client,
  CommandOptions,
  QueryOptions,
  RequestOptions,
  ResultOptions,
  SendOptions,
  StoredState,
} from '../client/client';
export type { DiscardSummary } from '../parking/discard';
export type { LanewayConfig, EndpointConfig, Pattern, Route } from '../protocol/config';
export type { LocalAddress, LocalSettings } from '../protocol/local';
export type { Repeat } from '../protocol/message';
export type { QueryResult, Rejection, Result } from '../protocol/results';
export type { TestContextOptions } from './context-options';
export type { LogLine } from './memory-context';
export type { MessageFilter, SeenMessage } from './seen-messages';
export { startLocal, type Local, type LocalOptions } from './start-local';
export { testContext, type TestContext } from './test-context';
export {
  testNode,
  type Handled,
  type HandleOptions,
  type Queried,
  type ScheduledTimer,
  type TestNode,
} from './test-node';
