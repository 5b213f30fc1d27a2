import '../lib/platform/aws/own-process';
import { batchHandler } from '../lib/hosting/lambda/batch';
import { connect } from '../lib/platform/aws/connect';
import { jsonLog } from '../lib/platform/telemetry';
import { SOURCE_SETTINGS, SOURCE_VARIABLE } from '../lib/protocol/source';
import { sourceFeeder } from '../lib/sources/feeder';

const settings = process.env[SOURCE_VARIABLE];
if (!settings) throw new Error(`${SOURCE_VARIABLE} is not set; deploy this function with the construct's addSource`);
const ports = connect({}, jsonLog('source'));

export const handler = batchHandler(ports, sourceFeeder(ports, SOURCE_SETTINGS.decode(settings)));
