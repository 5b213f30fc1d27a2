import { Duration, Stack } from 'aws-cdk-lib';
import { AdjustmentType } from 'aws-cdk-lib/aws-applicationautoscaling';
import { MathExpression } from 'aws-cdk-lib/aws-cloudwatch';
import { Vpc } from 'aws-cdk-lib/aws-ec2';
import * as ecs from 'aws-cdk-lib/aws-ecs';
import type { Construct } from 'constructs';
import { Laneway } from 'laneway/cdk';

const LANES = 16;
const MINUTE = Duration.minutes(1);
const PROBE = "fetch('http://127.0.0.1:8080').then((reply) => process.exit(reply.ok ? 0 : 1))";

/** `image` runs main.ts, with node as its first process so that SIGTERM reaches it. */
export class FargateStack extends Stack {
  constructor(scope: Construct, id: string, image: ecs.ContainerImage) {
    super(scope, id);
    const bank = new Laneway(this, 'Bank', {
      config: { name: 'bank', endpoints: { accounts: { lanes: LANES } }, routes: [{ type: '*', to: 'accounts' }] },
    });

    const taskDefinition = new ecs.FargateTaskDefinition(this, 'Task', { cpu: 512, memoryLimitMiB: 1024 });
    taskDefinition.addContainer('Node', {
      image,
      environment: { LANEWAY_CONTEXT: bank.context },
      logging: ecs.LogDrivers.awsLogs({ streamPrefix: 'accounts' }),
      // A stalled node has lost its lanes already. Five minutes of failures outlast a short fault of AWS, which no restart would fix.
      healthCheck: { command: ['CMD', 'node', '-e', PROBE], startPeriod: Duration.seconds(30), retries: 10 },
      stopTimeout: Duration.seconds(30),
    });
    bank.grantNode(taskDefinition.taskRole, 'accounts');

    const service = new ecs.FargateService(this, 'Accounts', {
      cluster: new ecs.Cluster(this, 'Cluster', { vpc: new Vpc(this, 'Vpc', { maxAzs: 2 }) }),
      taskDefinition,
      minHealthyPercent: 100,
      circuitBreaker: { rollback: true },
    });
    // A node cannot start until its context is deployed.
    service.node.addDependency(bank);
    // A node without a lane would get no work. Raise `minCapacity` if commands cannot wait minutes for a task to start.
    scale(bank, service.autoScaleTaskCount({ minCapacity: 0, maxCapacity: LANES }));
  }
}

function scale(bank: Laneway, tasks: ecs.ScalableTaskCount): void {
  // With no node, one is needed as soon as work waits, which the context reports even while it sleeps.
  tasks.scaleOnMetric('Load', {
    metric: new MathExpression({
      expression: 'FILL(needed, 0) - FILL(live, 0)',
      usingMetrics: { needed: bank.metricNeededNodes('accounts'), live: bank.metricLiveNodes('accounts') },
      period: MINUTE,
    }),
    adjustmentType: AdjustmentType.CHANGE_IN_CAPACITY,
    scalingSteps: [{ upper: -1, change: -1 }, ...[1, 2, 4, 8].map((missing) => ({ lower: missing, change: missing }))],
    // Long enough for the last step's tasks to start and be heard.
    cooldown: Duration.minutes(3),
  });
  // The last node always counts as needed, so it is this that stops it, after half an hour without work.
  tasks.scaleOnMetric('Idle', {
    metric: new MathExpression({
      expression: 'FILL(handled, 0) + FILL(backlog, 0)',
      usingMetrics: { handled: bank.metricHandled('accounts'), backlog: bank.metricBacklog('accounts') },
      period: MINUTE,
    }),
    adjustmentType: AdjustmentType.CHANGE_IN_CAPACITY,
    scalingSteps: [
      { upper: 0, change: -1 },
      { lower: 0, change: 0 },
    ],
    evaluationPeriods: 30,
  });
}
