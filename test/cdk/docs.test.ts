import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Role, AccountRootPrincipal } from 'aws-cdk-lib/aws-iam';
import { ContainerImage } from 'aws-cdk-lib/aws-ecs';
import { Rule } from 'aws-cdk-lib/aws-events';
import { Bucket } from 'aws-cdk-lib/aws-s3';
import * as lambda from 'aws-cdk-lib/aws-lambda';
import { Queue } from 'aws-cdk-lib/aws-sqs';
import { LambdaNodes, Laneway } from 'laneway/cdk';
import { FargateStack } from '../../examples/fargate/stack';
import { CONTEXT_METRICS, ENDPOINT_METRICS } from '../../lib/platform/telemetry/names';
import { CONFIG, newApp, newStack, resourcesOf, templateOf } from './synth';

const read = (file: string) => readFileSync(join(__dirname, '../..', file), 'utf8');
const blocks = [...read('docs/deployment.md').matchAll(/```ts\n(.*?)```/gs)].map(([, code]) => code);
const handlerFile = read('examples/bank/lambda-accounts.ts');

/** What the docs' examples take for granted. */
function surroundings(code: string) {
  const stack = newStack();
  const inline = {
    runtime: lambda.Runtime.NODEJS_24_X,
    code: lambda.Code.fromInline('// api'),
    handler: 'index.handler',
  };
  return {
    Laneway,
    LambdaNodes,
    stack,
    api: new lambda.Function(stack, 'Api', inline),
    auditQueue: new Queue(stack, 'Audit', { fifo: true }),
    Rule,
    statementsBucket: new Bucket(stack, 'Bucket'),
    statementsQueue: new Queue(stack, 'Statements'),
    billingRole: new Role(stack, 'Billing', { assumedBy: new AccountRootPrincipal() }),
    ...(!code.includes("new Laneway(stack, 'Bank'") && { bank: new Laneway(stack, 'Bank', { config: CONFIG }) }),
  };
}

describe('docs/deployment.md', () => {
  it("shows the bank's own entry file", () => {
    expect(blocks).toContain(handlerFile);
  });

  it.each(blocks.filter((code) => code !== handlerFile))('has an example that synthesizes: %#', (code) => {
    const given = surroundings(code);
    new Function(...Object.keys(given), code.replace(/^import .*/gm, ''))(...Object.values(given));
    expect(resourcesOf(templateOf(given.stack), 'Custom::LanewayDeployment')).toHaveLength(
      code.includes('follow(') ? 2 : 1,
    );
  });

  it('has a Fargate service with the context, a health check, time to stop, its grant, and scaling from zero to its lanes', () => {
    const template = templateOf(new FargateStack(newApp(), 'Fargate', ContainerImage.fromRegistry('bank')));
    const [[table], [deployment], [task], [service]] = [
      'AWS::DynamoDB::Table',
      'Custom::LanewayDeployment',
      'AWS::ECS::TaskDefinition',
      'AWS::ECS::Service',
    ].map((type) => resourcesOf(template, type));
    expect(task.Properties.ContainerDefinitions).toMatchObject([
      {
        Environment: [{ Name: 'LANEWAY_CONTEXT', Value: { Ref: table.id } }],
        StopTimeout: 30,
        HealthCheck: { Retries: 10 },
      },
    ]);
    expect(service.DependsOn).toContain(deployment.id);
    const [target] = resourcesOf(template, 'AWS::ApplicationAutoScaling::ScalableTarget');
    expect(target.Properties).toMatchObject({ MinCapacity: 0, MaxCapacity: 16 });
    const alarms = resourcesOf(template, 'AWS::CloudWatch::Alarm').filter(({ id }) => id.startsWith('Accounts'));
    expect(
      alarms.map(
        ({ Properties: alarm }) => `${alarm.Metrics[0].Expression} ${alarm.ComparisonOperator} ${alarm.Threshold}`,
      ),
    ).toEqual([
      'FILL(needed, 0) - FILL(live, 0) LessThanOrEqualToThreshold -1',
      'FILL(needed, 0) - FILL(live, 0) GreaterThanOrEqualToThreshold 1',
      'FILL(handled, 0) + FILL(backlog, 0) LessThanOrEqualToThreshold 0',
    ]);
    const role = task.Properties.TaskRoleArn['Fn::GetAtt'][0];
    const policy = resourcesOf(template, 'AWS::IAM::Policy').find(({ Properties }) => Properties.Roles[0].Ref === role);
    expect(JSON.stringify(policy)).toContain('"aws:ResourceTag/laneway:endpoint":"accounts"');
  });
});

describe('docs/monitoring.md', () => {
  it('has a runbook line for each alarm, and a row for each metric', () => {
    const stack = newStack();
    const laneway = new Laneway(stack, 'Bank', { config: CONFIG });
    new LambdaNodes(stack, 'Nodes', {
      laneway,
      endpoint: 'accounts',
      code: lambda.Code.fromInline('// node'),
      handler: 'index.handler',
    });
    laneway.addSource('NAME', { queue: new Queue(stack, 'Queue'), key: 'id' });
    const names = laneway.alarms.map(({ node }) => node.id.replace(/-(?!NAME).*/, '-ENDPOINT'));
    const firstCells = read('docs/monitoring.md')
      .match(/^\| `[^|]+/gm)
      .join()
      .match(/[\w-]+/g);
    expect(new Set(firstCells)).toEqual(
      new Set([...names, ...Object.keys({ ...CONTEXT_METRICS, ...ENDPOINT_METRICS })]),
    );
  });
});
