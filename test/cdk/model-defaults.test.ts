import { Code } from 'aws-cdk-lib/aws-lambda';
import { LambdaNodes, Laneway } from '../../lib/cdk';
import { routerExecutions } from '../../lib/hosting/lambda/reservation';
import { STACK_DEFAULTS } from '../model/stack';
import { CONFIG, newStack, resourcesOf, templateOf } from './synth';

function synth(lanes) {
  const stack = newStack();
  const laneway = new Laneway(stack, 'Bank', { config: { ...CONFIG, endpoints: { accounts: { lanes } } } });
  const code = { code: Code.fromInline('exports.handler = () => {}'), handler: 'index.handler' };
  new LambdaNodes(stack, 'Nodes', { laneway, endpoint: 'accounts', ...code });
  return templateOf(stack);
}

it("the model of Lambda has the construct's defaults, and only a wide endpoint lets the hook change the table", () => {
  const template = synth(2);
  const propertyOf = (type, name) => resourcesOf(template, type).find(({ id }) => id.includes(name)).Properties;
  const sizeOf = (name) => propertyOf('AWS::Lambda::Function', name).MemorySize;
  expect(STACK_DEFAULTS).toEqual({
    routerMb: sizeOf('Router'),
    forwarderMb: sizeOf('Forwarder'),
    nodeMb: sizeOf('Nodes'),
    maxForwarders: propertyOf('AWS::Lambda::EventSourceMapping', 'Forwarder').ScalingConfig.MaximumConcurrency,
    reservedRouters: routerExecutions(2),
  });
  expect([template, synth(17)].map((each) => JSON.stringify(each).includes('dynamodb:UpdateTable'))).toEqual([
    false,
    true,
  ]);
});
