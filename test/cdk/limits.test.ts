import { createHash } from 'node:crypto';
import { Validations } from 'aws-cdk-lib';
import { AccountPrincipal, Role } from 'aws-cdk-lib/aws-iam';
import { Key } from 'aws-cdk-lib/aws-kms';
import { Code } from 'aws-cdk-lib/aws-lambda';
import { AwsSolutionsChecks } from 'cdk-nag';
import { LambdaNodes, Laneway } from 'laneway/cdk';
import { newApp, newStack, resourcesOf, templateOf } from './synth';

function configOf(count, lanes, routes = 0) {
  const names = Array.from({ length: count }, (_, index) => `endpoint-${index}-`.padEnd(40, 'x'));
  return {
    name: 'large',
    forwarding: 'parallel',
    endpoints: Object.fromEntries(names.map((name) => [name, { lanes }])),
    routes: Array.from({ length: routes }, (_, index) => ({ type: `Command${index}`, to: names[index % count] })),
  };
}

/** Its size once deployed, with each reference as long as a long ARN. */
const deployedBytes = (value) =>
  JSON.stringify(value, (_key, part) =>
    part?.Ref?.startsWith('AWS::') ? 'x'.repeat(14) : part?.Ref || part?.['Fn::GetAtt'] ? 'x'.repeat(140) : part,
  ).length;

describe('a context of ten endpoints, with 2,000 routes, nodes and every grant on one role', () => {
  let template;
  beforeAll(() => {
    const app = newApp();
    const stack = newStack({ env: { account: '111111111111', region: 'ap-southeast-2' } }, app);
    const config = configOf(10, 16, 2000);
    const laneway = new Laneway(stack, 'Large', {
      config,
      encryptionKey: new Key(stack, 'Key', { enableKeyRotation: true }),
    });
    const role = new Role(stack, 'Everything', { assumedBy: new AccountPrincipal(stack.account) });
    for (const grant of ['grantSend', 'grantNode', 'grantOperate', 'grantPublish']) laneway[grant](role);
    for (const endpoint of Object.keys(config.endpoints)) {
      new LambdaNodes(stack, endpoint, {
        laneway,
        endpoint,
        code: Code.fromInline('// node'),
        handler: 'index.handler',
      });
    }
    Validations.of(app).addPlugins(new AwsSolutionsChecks(app));
    template = templateOf(stack);
  });

  it("fits CloudFormation's limits", () => {
    expect(Object.keys(template.Resources).length).toBeLessThanOrEqual(500);
    expect(JSON.stringify(template, undefined, 1).length).toBeLessThan(1_000_000);
  });

  it("fits IAM's limit on a role's inline policies, and SQS's on a queue's", () => {
    const byRole = new Map();
    for (const { Properties } of resourcesOf(template, 'AWS::IAM::Policy')) {
      const role = Properties.Roles[0].Ref;
      byRole.set(role, (byRole.get(role) ?? 0) + deployedBytes(Properties.PolicyDocument));
    }
    expect(Math.max(...byRole.values())).toBeLessThan(10_240);
    const ofQueues = resourcesOf(template, 'AWS::SQS::QueuePolicy').map(({ Properties }) => Properties.PolicyDocument);
    expect(Math.max(...ofQueues.map(deployedBytes))).toBeLessThan(8192);
  });

  it("fits Lambda's limits on the environment and on the deploy hook's event", () => {
    const environments = resourcesOf(template, 'AWS::Lambda::Function').map(({ Properties }) => Properties.Environment);
    expect(Math.max(...environments.map(deployedBytes))).toBeLessThan(4096);
    expect(2 * deployedBytes(resourcesOf(template, 'Custom::LanewayDeployment')[0])).toBeLessThan(256 * 1024);
  });
});

describe('a context that cannot fit', () => {
  const synth = (config) => {
    const stack = newStack();
    new Laneway(stack, 'Large', { config });
    return templateOf(stack);
  };

  it('is refused before anything is built when its lanes alone are too many', () => {
    expect(() => new Laneway(newStack(), 'Large', { config: configOf(4, 128) })).toThrow(
      /512 lanes.*fewer "lanes", or split/,
    );
  });

  it('is refused at the resource that takes the stack past 500, and not before', () => {
    const others = Object.keys(synth(configOf(2, 1)).Resources).length - 2;
    const withLanes = (total) => ({ ...configOf(0), endpoints: { one: { lanes: 256 }, two: { lanes: total - 256 } } });
    expect(Object.keys(synth(withLanes(500 - others)).Resources)).toHaveLength(500);
    expect(() => synth(withLanes(501 - others))).toThrow(/501 resources.*fewer "lanes", or split/);
  });

  it('is refused when its routes are too large for the deploy hook', () => {
    const config = configOf(1, 1, 1000);
    const noise = (text) => createHash('sha512').update(text).digest('base64');
    const routes = config.routes.map((route) => ({
      ...route,
      when: { a: [noise(route.type), noise(`${route.type}!`).slice(40)] },
    }));
    expect(() => synth({ ...config, routes })).toThrow(/a deploy can pass \d+; shorten the routes/);
  });
});
