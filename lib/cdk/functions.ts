import { dirname, join } from 'node:path';
import { Validations, type RemovalPolicy } from 'aws-cdk-lib';
import { Role, ServicePrincipal, type IRole } from 'aws-cdk-lib/aws-iam';
import * as lambda from 'aws-cdk-lib/aws-lambda';
import { LogGroup, LogGroupGrants, RetentionDays, type ILogGroup, type ILogGroupRef } from 'aws-cdk-lib/aws-logs';
import type { IQueue } from 'aws-cdk-lib/aws-sqs';
import { Construct } from 'constructs';
import { grant, type Needs } from './access';
import type { Resources } from './resources';

export const PLATFORM = { runtime: lambda.Runtime.NODEJS_24_X, architecture: lambda.Architecture.ARM_64 } as const;

/**
 * Commands lead to more commands, forwarders wake routers and nodes, and routers invoke their own function. Lambda would
 * take any of these for a runaway loop, and stop it after about 16 invocations.
 */
export const LOOPS_ALLOWED = { recursiveLoop: lambda.RecursiveLoop.ALLOW } as const;

export function addLogGroup(scope: Construct, removalPolicy: RemovalPolicy, retention = RetentionDays.ONE_MONTH) {
  return new LogGroup(scope, 'Logs', { retention, removalPolicy });
}

export const addRole = (scope: Construct): Role =>
  new Role(scope, 'Role', { assumedBy: new ServicePrincipal('lambda.amazonaws.com') });

/** Lambda's own managed policy would let a function write to every log group. */
export function allowLogs(role: IRole, logGroup: ILogGroupRef): void {
  LogGroupGrants.fromLogGroup(logGroup).write(role);
}

export function explainRuntime(fn: lambda.Function): void {
  if (fn.runtime !== PLATFORM.runtime) return;
  const reason = 'Laneway is built for Node 24, which Lambda supports until April 2028.';
  Validations.of(fn).acknowledge({ id: 'AwsSolutions-L1', reason });
}

export interface BundledFunctionProps extends Pick<
  lambda.FunctionProps,
  'description' | 'memorySize' | 'timeout' | 'recursiveLoop' | 'environment'
> {
  /** The name of its entry file in lambdas/. */
  readonly bundle: string;
  readonly needs: Needs;
}

/**
 * One of Laneway's own functions, with a role of its own. The role can exist without the function, and then has no policy.
 * So a deploy that removes the function removes the policy after it, and does not empty the policy while it still runs.
 */
export class BundledFunction extends Construct {
  readonly role: Role;

  constructor(
    scope: Construct,
    id: string,
    private readonly resources: Resources,
    private readonly logGroup: ILogGroup,
  ) {
    super(scope, id);
    this.role = addRole(this);
  }

  create({ bundle, needs, ...props }: BundledFunctionProps): lambda.Function {
    const { resources, logGroup, role } = this;
    allowLogs(role, logGroup);
    // The package's root is at a different depth from the sources and from the build.
    const root = dirname(require.resolve('laneway/package.json'));
    const fn = new lambda.Function(this, 'Function', {
      ...PLATFORM,
      ...props,
      role,
      logGroup,
      code: lambda.Code.fromAsset(join(root, 'dist', 'lambdas', bundle)),
      handler: 'index.handler',
      environment: { ...props.environment, LANEWAY_CONTEXT: resources.table.tableName },
    });
    grant(resources, role, needs);
    explainRuntime(fn);
    return fn;
  }
}

/** Has Lambda invoke a function with batches of a queue's messages. */
export function consume(fn: lambda.Function, queue: IQueue, maxConcurrency: number): lambda.EventSourceMapping {
  return fn.addEventSourceMapping('Mapping', {
    eventSourceArn: queue.queueArn,
    batchSize: 10,
    reportBatchItemFailures: true,
    maxConcurrency,
  });
}
