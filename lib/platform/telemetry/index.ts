export { jsonLog } from './log';
export { reportMetrics, reportSleep } from './metrics';
