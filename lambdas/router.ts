import '../lib/platform/aws/own-process';
import { shiftHandler } from '../lib/hosting/lambda/shift-handler';
import { lambdaFunctions } from '../lib/platform/aws/functions';
import { jsonLog, reportMetrics, reportSleep } from '../lib/platform/telemetry';
import { routerShifts } from '../lib/router';

const context = process.env.LANEWAY_CONTEXT ?? '';
const serve = routerShifts({
  functions: lambdaFunctions(),
  memoryMb: Number(process.env.AWS_LAMBDA_FUNCTION_MEMORY_SIZE),
  onReport: reportMetrics(context),
  onSleepReport: reportSleep(context),
});

export const handler = shiftHandler({ log: jsonLog('router') }, serve);
