export type { Config, EndpointConfig, LanewayConfig, Pattern, Route } from '../protocol/config';
export type { EndpointMetric } from '../platform/telemetry/names';
export { LambdaNodes, type LambdaNodesProps } from './lambda-nodes';
export { Laneway, type EventSubscriptionOptions, type FollowOptions } from './laneway';
export type { LanewayProps } from './props';
export type { Source } from './source';
export type { SourceProps } from './source-props';
export type { MessageField } from '../protocol/source';
