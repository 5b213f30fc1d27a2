import { customResource } from '../lib/hosting/lambda/custom-resource';
import { applyHookEvent } from '../lib/hosting/lambda/deploy';
import { connect } from '../lib/platform/aws/connect';
import { lambdaFunctions } from '../lib/platform/aws/functions';
import { jsonLog } from '../lib/platform/telemetry';

const ports = connect({}, jsonLog('deploy'));
const functions = lambdaFunctions();

export const handler = customResource(ports, (event) => applyHookEvent(ports, functions, event));
