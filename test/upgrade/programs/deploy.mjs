// `deploy.mjs ROOT Create|Update DEPLOYMENT`: does CloudFormation's part. It synthesizes the release's construct, and
// calls the release's deploy hook with the template's properties, in which the emulators' queues replace the references.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { args, load } from './release.mjs';

const [RequestType, deployment] = args;
const { config, entryId, ...resources } = JSON.parse(deployment);
const ResourceType = 'Custom::LanewayDeployment';

const { App, Stack } = load('aws-cdk-lib');
const { Laneway } = load('laneway/cdk');
const app = new App();
new Laneway(new Stack(app, 'Upgrade'), 'Context', { config });
const { Resources } = app.synth().getStackByName('Upgrade').template;
const [id, { Properties }] = Object.entries(Resources).find(([, { Type }]) => Type === ResourceType);

let answer;
const server = createServer(async (request, response) => {
  answer = await json(request);
  response.end();
});
await once(server.listen(0, '127.0.0.1'), 'listening');
const event = {
  RequestType,
  ResourceType,
  LogicalResourceId: id,
  PhysicalResourceId: id,
  ResponseURL: `http://127.0.0.1:${server.address().port}`,
  ResourceProperties: { ...Properties, mappingId: undefined, ...resources },
  // An update always has these too. The upgrade leaves the config as it was.
  OldResourceProperties: RequestType === 'Update' ? Properties : undefined,
};
// The new protocol begins only an hour after an upgrade, which the test cannot wait for.
const { now } = Date;
Date.now = () => now() - 3_600_000;
await load('./dist/lambdas/deploy').handler(event, { getRemainingTimeInMillis: () => 0 });
if (answer.Status !== 'SUCCESS') throw new Error(`the deploy hook failed: ${answer.Reason}`);
process.exit();
