export type { Config, EndpointConfig, LanewayConfig, Pattern, Route } from '../protocol/config';
export type { EndpointMetric } from '../platform/telemetry/names';
export { LambdaNodes, type LambdaNodesProps } from './lambda-nodes';
export { Laneway, type EventSubscriptionOptions } from './laneway';
export type { LanewayProps } from './props';
