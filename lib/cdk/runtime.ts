import { CustomResource, Lazy, RemovalPolicy } from 'aws-cdk-lib';
import { Policy, PolicyStatement } from 'aws-cdk-lib/aws-iam';
import type { Function as LambdaFunction, IFunction } from 'aws-cdk-lib/aws-lambda';
import type { ILogGroup } from 'aws-cdk-lib/aws-logs';
import type { Construct } from 'constructs';
import * as needs from './needs';
import type { Config } from '../protocol/config';
import { HOOK_TYPES, packConfig, type DeploymentProperties } from '../protocol/deploy-hook';
import { warmWriteUnits } from '../protocol/warm-table';
import { BundledFunction, consume, LOOPS_ALLOWED, type BundledFunctionProps } from './functions';
import type { LanewayProps } from './props';
import { FORWARDER_TIMEOUT, REDRIVE_TIMEOUT, type Resources } from './resources';
import { HOOK_SERVICE_TIMEOUT, HOOK_TIMEOUT, SHIFT_LENGTH, Shifts, type ShiftHost } from './shifts';

const MEMORY_MB = 256;
const MAX_FORWARDERS = 250;
/** The lowest concurrency that Lambda allows for a queue, so that a bulk retry leaves room for live traffic. */
const MAX_REDRIVERS = 2;

interface RuntimeProps extends Pick<LanewayProps, 'routerMemorySize' | 'maxForwarders'> {
  readonly config: Config;
  readonly resources: Resources;
  readonly logGroup: ILogGroup;
}

/** Laneway's own functions in one context, and the order in which a deploy changes them. */
export class Runtime {
  readonly host: ShiftHost;
  /** The functions that messages depend on, by name. */
  readonly functions: Record<string, IFunction> = {};
  /** `follow` adds to these after the construct has been made. */
  readonly followedTopicArns: string[] = [];

  constructor(
    private readonly scope: Construct,
    private readonly props: RuntimeProps,
  ) {
    const { config, resources, logGroup, routerMemorySize: memorySize = MEMORY_MB } = props;
    const part = (id: string) => new BundledFunction(scope, id, resources, logGroup);
    // The forwarder's role exists even while the leader forwards. Node functions in other stacks name it, and
    // CloudFormation would refuse a deploy that removes what another stack has imported.
    const [hook, router, forwarder] = [part('Hook'), part('Router'), part('Forwarder')];

    const routerFunction = this.addMessageFunction(router, 'routers, one invocation a seat', {
      bundle: 'router',
      memorySize,
      timeout: SHIFT_LENGTH,
      needs: needs.router(resources),
    });
    const mappingId = config.forwarding === 'leader' ? undefined : this.addForwarder(forwarder, router, memorySize);
    const hookFunction = this.addFunction(hook, 'records each deploy and starts shifts', {
      bundle: 'deploy',
      timeout: HOOK_TIMEOUT,
      needs: needs.hook(this.deletesLanes, routerFunction),
    });
    if (warmWriteUnits(config)) resources.table.grant(hook.role, ...needs.WARM_TABLE);
    const deployment = this.addDeployment(hookFunction, mappingId);
    // A new config may name a new queue, so the routers' role must be updated before they can read that config. It may
    // also let the leader stop forwarding, so the mapping must be there by then.
    deployment.node.addDependency(resources, router.role, forwarder);
    const invokers = { Hook: hook.role, Router: router.role, Forwarder: forwarder.role };
    this.host = { resources, hook: hookFunction, invokers, deployment };
    const seats = { seats: config.routers, fixedSeats: 0 };
    new Shifts(router, 'Shifts', { host: this.host, function: routerFunction, name: 'router', ...seats });

    const redrive = this.addMessageFunction(part('Redrive'), 'returns parked messages to their endpoints', {
      bundle: 'redrive',
      timeout: REDRIVE_TIMEOUT,
      needs: needs.redrive(resources),
    });
    consume(redrive, resources.retry, MAX_REDRIVERS);
  }

  private get deletesLanes(): boolean {
    return this.props.resources.removalPolicy === RemovalPolicy.DESTROY;
  }

  private addFunction(part: BundledFunction, job: string, props: BundledFunctionProps): LambdaFunction {
    return part.create({ memorySize: MEMORY_MB, description: `Laneway ${this.props.config.name}: ${job}`, ...props });
  }

  private addMessageFunction(part: BundledFunction, job: string, props: BundledFunctionProps): LambdaFunction {
    return (this.functions[part.node.id] = this.addFunction(part, job, { ...LOOPS_ALLOWED, ...props }));
  }

  /** Returns the id of the entry queue's mapping. */
  private addForwarder(forwarder: BundledFunction, router: BundledFunction, memorySize: number): string {
    const { resources, maxForwarders = MAX_FORWARDERS } = this.props;
    const fn = this.addMessageFunction(forwarder, 'forwards from the entry queue to lanes', {
      bundle: 'forwarder',
      memorySize,
      timeout: FORWARDER_TIMEOUT,
      needs: needs.forwarder(resources),
    });
    const mapping = consume(fn, resources.entry, maxForwarders);
    // As a policy of its own, this is removed with the mapping, at the very end of a deploy or a rollback. The routers'
    // main policy would lose it at the start, while their config still names the mapping.
    const statement = new PolicyStatement({
      actions: needs.SWITCH_MAPPING,
      resources: [mapping.eventSourceMappingArn],
    });
    new Policy(forwarder, 'SwitchPolicy', { roles: [router.role], statements: [statement] });
    return mapping.eventSourceMappingId;
  }

  private addDeployment(hook: IFunction, mappingId: string | undefined): CustomResource {
    const { config, resources } = this.props;
    const properties: DeploymentProperties = {
      packedConfig: packConfig(config),
      entryQueueUrl: resources.entry.queueUrl,
      mappingId,
      retryQueueUrl: resources.retry.queueUrl,
      controlTopicArn: resources.control.topicArn,
      eventsTopicArn: resources.events.topicArn,
      followedTopicArns: Lazy.list({ produce: () => this.followedTopicArns }, { omitEmpty: true }),
      inboxUrls: resources.inboxes.map((inbox) => inbox.queueUrl),
      laneUrls: resources.laneUrls,
      lanesAtTeardown: this.deletesLanes ? 'delete' : 'retain',
    };
    // Never change this id. CloudFormation would delete the resource with the old id, and the deploy hook would take
    // that for the end of the context.
    return new CustomResource(this.scope, 'Deployment', {
      resourceType: HOOK_TYPES.deployment,
      serviceToken: hook.functionArn,
      serviceTimeout: HOOK_SERVICE_TIMEOUT,
      properties,
    });
  }
}
