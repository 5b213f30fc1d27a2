import { CfnOutput, Resource, Stack, Token, Validations } from 'aws-cdk-lib';
import type { Alarm, Dashboard, Metric, MetricOptions } from 'aws-cdk-lib/aws-cloudwatch';
import type { ITable } from 'aws-cdk-lib/aws-dynamodb';
import { ServicePrincipal, type Grant, type IGrantable } from 'aws-cdk-lib/aws-iam';
import type { ILogGroup } from 'aws-cdk-lib/aws-logs';
import { SubscriptionFilter, type ITopic, type Subscription } from 'aws-cdk-lib/aws-sns';
import type { IQueue } from 'aws-cdk-lib/aws-sqs';
import { Construct } from 'constructs';
import * as needs from './needs';
import { checkOptionNames } from '../config/options';
import { suggest } from '../config/suggest';
import { typePatternProblem } from '../config/type-names';
import { ENDPOINT_METRICS, type EndpointMetric } from '../platform/telemetry/names';
import type { Config } from '../protocol/config';
import { own } from '../protocol/json';
import { grant } from './access';
import { dashboardUrl } from './dashboard';
import { feed } from './feed';
import { addLogGroup } from './functions';
import { endpointMetric } from './metrics';
import { Monitoring } from './monitoring';
import { NodeCounts } from './node-counts';
import { checkProps, type LanewayProps } from './props';
import { Resources } from './resources';
import { Runtime } from './runtime';
import type { ShiftHost } from './shifts';
import { stackProblems } from './size';
import { addSource, type Source } from './source';
import type { SourceProps } from './source-props';
import { warnOfUnheardEvents, warnOfUnroutedSource } from './unheard';

export interface FollowOptions {
  /** Event types, or prefixes followed by `*`. @default every event */
  readonly types?: readonly string[];
}

export interface EventSubscriptionOptions extends FollowOptions {
  /** Whether the queue gets the event itself and not SNS's envelope around it. @default true */
  readonly rawMessageDelivery?: boolean;
}

/** The Regions in which, according to SQS's guide, an IAM condition cannot see a queue's tags. */
const REGIONS_WITHOUT_QUEUE_TAGS = ['ap-south-2', 'ap-southeast-4', 'eu-south-2', 'eu-central-2'];

/** One bounded context: its queues, table, topics, routers, dashboard and alarms. */
export class Laneway extends Construct {
  /** The config, with its defaults filled in. */
  readonly config: Config;
  /** The value of `LANEWAY_CONTEXT` for nodes, clients and the command. */
  readonly context: string;
  readonly entryQueue: IQueue;
  readonly eventsTopic: ITopic;
  readonly table: ITable;
  /** The logs of the routers and of Laneway's other functions. */
  readonly logGroup: ILogGroup;
  /** It includes those of each `LambdaNodes` that has been added to this stack. Empty with `alarms: false`. */
  readonly alarms: readonly Alarm[];
  /** @internal */
  readonly _parts: { readonly host: ShiftHost; readonly monitoring: Monitoring; readonly nodeCounts: NodeCounts };
  private readonly resources: Resources;
  private readonly runtime: Runtime;

  constructor(scope: Construct, id: string, props: LanewayProps) {
    super(scope, id);
    const config = checkProps(this, props);
    const resources = new Resources(this, 'Resources', config, props);
    this.config = config;
    this.resources = resources;
    this.context = resources.table.tableName;
    this.entryQueue = resources.entry;
    this.eventsTopic = resources.events;
    this.table = resources.table;
    this.logGroup = addLogGroup(this, resources.removalPolicy, props.logRetention);

    const built = { ...props, config, resources, logGroup: this.logGroup };
    this.runtime = new Runtime(this, built);
    const { host, functions } = this.runtime;
    const monitoring = new Monitoring(this, 'Monitoring', { ...built, functions });
    this.alarms = monitoring.alarms;
    this._parts = { host, monitoring, nodeCounts: new NodeCounts(config) };
    this.addOutputs();
    this.addChecks();
  }

  /** Throws with `dashboard: false`. */
  get dashboard(): Dashboard {
    const { dashboard } = this._parts.monitoring;
    if (!dashboard)
      throw new Error(`${this.node.path}.dashboard: there is none; remove \`dashboard: false\` to have one`);
    return dashboard;
  }

  /** Lets `grantee` send commands and queries, wait for their results and publish events. */
  grantSend(grantee: IGrantable): Grant {
    return grant(this.resources, grantee, needs.sender(this.resources));
  }

  /** Lets `grantee` read any aggregate's state by its key, with `client.state`. It can neither list keys nor send. */
  grantReadState(grantee: IGrantable): Grant {
    return grant(this.resources, grantee, needs.stateReader());
  }

  /** Lets `grantee` run nodes of `endpoint`. Omitted: of any endpoint. */
  grantNode(grantee: IGrantable, endpoint?: string): Grant {
    if (endpoint !== undefined) {
      this.checkEndpoint('grantNode', endpoint);
      this._parts.nodeCounts.addGrant(grantee.grantPrincipal, endpoint);
    }
    return grant(this.resources, grantee, needs.node(this.resources, endpoint));
  }

  /** Lets `grantee` run the commands that change nothing. They show aggregate state and parked messages' bodies. */
  grantRead(grantee: IGrantable): Grant {
    return grant(this.resources, grantee, needs.reader(this.resources));
  }

  /** Lets `grantee` erase keys. That takes reading the whole table, so it includes `grantRead`. */
  grantErase(grantee: IGrantable): Grant {
    return grant(this.resources, grantee, needs.eraser(this.resources)).combine(this.grantRead(grantee));
  }

  /** Lets `grantee` run every command of an operator, and send. */
  grantOperate(grantee: IGrantable): Grant {
    const operate = grant(this.resources, grantee, needs.operator(this.resources));
    return operate.combine(this.grantErase(grantee)).combine(this.grantSend(grantee));
  }

  /** Lets an outside system publish to the events topic with any SNS client. */
  grantPublish(grantee: IGrantable): Grant {
    const { grantPrincipal } = grantee;
    const { account } = Stack.of(this);
    const accounts = [account, grantPrincipal.principalAccount ?? account];
    const foreign = !accounts.some((each) => Token.isUnresolved(each)) && accounts[0] !== accounts[1];
    if (!this.resources.key && (foreign || grantPrincipal instanceof ServicePrincipal)) {
      throw new Error(
        `${this.node.path}.grantPublish: another account or an AWS service cannot use the key that AWS manages ` +
          'for the topic; set encryptionKey',
      );
    }
    const keyActions = this.resources.key && ['kms:Decrypt', 'kms:GenerateDataKey'];
    return this.resources.events.grants.actions(grantee, ['sns:Publish'], { keyActions });
  }

  /** Gives an outside system's queue a copy of each event. A FIFO queue keeps each key's order. */
  subscribe(queue: IQueue, options: EventSubscriptionOptions = {}): Subscription {
    checkOptionNames('subscribe', options, ['types', 'rawMessageDelivery']);
    const { types, rawMessageDelivery = true } = options;
    const filterPolicy = typeFilter(`${this.node.path}.subscribe`, types);
    return feed(this.eventsTopic, queue, `EventsOf${this.node.addr.slice(-8)}`, { rawMessageDelivery, filterPolicy });
  }

  /**
   * Gives this context the events of another, as if they had been published here: its `subscriptions` say who gets each.
   * For a context in another app, give its events topic.
   */
  follow(source: Laneway | ITopic, options: FollowOptions = {}): Subscription {
    checkOptionNames('follow', options, ['types']);
    const call = `${this.node.path}.follow`;
    const topic = 'eventsTopic' in source ? source.eventsTopic : source;
    const { followedTopicArns } = this.runtime;
    if (topic.topicArn === this.eventsTopic.topicArn || followedTopicArns.includes(topic.topicArn))
      throw new Error(`${call}: it gets those events already; follow each other context once`);
    // The CDK cannot tell the kind of an imported topic whose ARN is known only at deploy time.
    if (!topic.fifo && (Resource.isOwnedResource(topic) || !Token.isUnresolved(topic.topicName)))
      throw new Error(`${call}: ${topic.node.path} is a standard topic, and no context's; use addSource for it`);
    followedTopicArns.push(topic.topicArn);
    const subscription = feed(
      topic,
      this.entryQueue,
      `Following${topic.node.addr.slice(-8)}`,
      {
        rawMessageDelivery: false,
        filterPolicy: typeFilter(call, options.types),
      },
      this,
    );
    warnOfUnheardEvents(this, this.config, options.types);
    // The routers learn of the topic before its first event comes.
    subscription.node.addDependency(this.runtime.host.deployment);
    return subscription;
  }

  /**
   * Feeds the context from an EventBridge rule, a queue, a topic or a bucket's notifications. Each message becomes a
   * command for the key that it holds, and one with no key is parked.
   *
   * @example bank.addSource('Payments', { rule, key: 'detail.accountId' })
   */
  addSource(name: string, props: SourceProps): Source {
    const source = addSource(this, name, props, { ...this._parts, logGroup: this.logGroup });
    warnOfUnroutedSource(this, this.config, props);
    return source;
  }

  /** Any metric of an endpoint, by the minute and with the statistic that suits it. docs/monitoring.md lists them. */
  metric(name: EndpointMetric, endpoint: string, options: MetricOptions = {}): Metric {
    this.checkEndpoint('metric', endpoint);
    if (!own(ENDPOINT_METRICS, name)) {
      const known = suggest(String(name), Object.keys(ENDPOINT_METRICS));
      throw new Error(`${this.node.path}.metric: "${name}" is not a metric of an endpoint; ${known}`);
    }
    return endpointMetric(this.resources, name, endpoint).with(options);
  }

  /** How many nodes the endpoint's load needs, which is never more than its lanes. Scale containers on this. */
  metricNeededNodes(endpoint: string, options?: MetricOptions): Metric {
    return this.metric('NeededNodes', endpoint, options);
  }

  /** How many of the endpoint's nodes the leader hears. */
  metricLiveNodes(endpoint: string, options?: MetricOptions): Metric {
    return this.metric('LiveNodes', endpoint, options);
  }

  /** The CPU of the endpoint's busiest node, in percent. */
  metricCpu(endpoint: string, options?: MetricOptions): Metric {
    return this.metric('Cpu', endpoint, options);
  }

  /** The mean time from the entry queue to a handler, in milliseconds. */
  metricDelay(endpoint: string, options?: MetricOptions): Metric {
    return this.metric('Delay', endpoint, options);
  }

  /** The messages in the endpoint's lanes while it is behind, is paused or has no node. Otherwise it has no data. */
  metricBacklog(endpoint: string, options?: MetricOptions): Metric {
    return this.metric('Backlog', endpoint, options);
  }

  /** How many commands the endpoint has handled. */
  metricHandled(endpoint: string, options?: MetricOptions): Metric {
    return this.metric('Handled', endpoint, options);
  }

  private checkEndpoint(method: string, endpoint: string): void {
    const problem = nodeEndpointProblem(this.config, endpoint);
    if (problem) throw new Error(`${this.node.path}.${method}: ${problem}`);
  }

  private addOutputs(): void {
    const { dashboard } = this._parts.monitoring;
    const outputs = {
      Context: { value: this.context, description: 'The value of LANEWAY_CONTEXT' },
      EntryQueueUrl: { value: this.entryQueue.queueUrl, description: 'Where any SQS client can send commands' },
      EventsTopicArn: { value: this.eventsTopic.topicArn, description: 'Where outside systems get and publish events' },
      ...(dashboard && {
        DashboardUrl: { value: dashboardUrl(dashboard), description: 'Who is alive, who leads, what is stuck' },
      }),
    };
    for (const [id, output] of Object.entries(outputs)) new CfnOutput(this, id, output);
  }

  private addChecks(): void {
    this.node.addValidation({
      validate: () => {
        this._parts.nodeCounts.warn(this.node.root);
        return stackProblems(this);
      },
    });
    const { region } = Stack.of(this);
    if (!REGIONS_WITHOUT_QUEUE_TAGS.includes(region)) return;
    Validations.of(this).addWarning(
      'LanewayQueueTags',
      `Lanes are granted by their tags, which AWS lists as unsupported for SQS in ${region}. ` +
        'Unless that has changed, routers and nodes will be denied there; deploy to another Region.',
    );
  }
}

export function nodeEndpointProblem({ endpoints }: Config, name: string): string | undefined {
  const endpoint = own(endpoints, name);
  if (!endpoint) return `"${name}" is not an endpoint; ${suggest(String(name), Object.keys(endpoints))}`;
  return endpoint.external ? `"${name}" is external, so it has no nodes; grant its queue to its consumer` : undefined;
}

/** The filter policy for these types, or none if they stand for every event. */
function typeFilter(call: string, types: readonly string[] = ['*']) {
  if (types.length === 0) throw new Error(`${call}: types is empty; omit it to get every event`);
  const problem = types.map(typePatternProblem).find(Boolean);
  if (problem) throw new Error(`${call}: in types, ${problem.replace(/^must/, 'each must')}`);
  if (types.includes('*')) return undefined;
  const type = SubscriptionFilter.stringFilter({
    allowlist: types.filter((one) => !one.endsWith('*')),
    matchPrefixes: types.filter((one) => one.endsWith('*')).map((one) => one.slice(0, -1)),
  });
  return { type };
}
