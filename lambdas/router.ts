import '../lib/platform/aws/own-process';
import { shiftHandler } from '../lib/hosting/lambda/shift-handler';
import { lambdaFunctions } from '../lib/platform/aws/functions';
import { jsonLog, reportMetrics } from '../lib/platform/telemetry';
import { routerShifts } from '../lib/router';

const serve = routerShifts({
  functions: lambdaFunctions(),
  memoryMb: Number(process.env.AWS_LAMBDA_FUNCTION_MEMORY_SIZE),
  onReport: reportMetrics(process.env.LANEWAY_CONTEXT ?? ''),
});

export const handler = shiftHandler({ log: jsonLog('router') }, serve);
