import '../lib/platform/aws/own-process';
import { batchHandler } from '../lib/hosting/lambda/batch';
import { connect } from '../lib/platform/aws/connect';
import { lambdaFunctions } from '../lib/platform/aws/functions';
import { jsonLog } from '../lib/platform/telemetry';
import { parallelForwarder } from '../lib/router';

const ports = connect({}, jsonLog('forwarder'));

export const handler = batchHandler(ports, parallelForwarder(ports, lambdaFunctions()));
