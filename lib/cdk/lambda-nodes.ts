import { Token } from 'aws-cdk-lib';
import type { Alarm } from 'aws-cdk-lib/aws-cloudwatch';
import { ManagedPolicy, type IGrantable, type IPrincipal } from 'aws-cdk-lib/aws-iam';
import type { Function as LambdaFunction } from 'aws-cdk-lib/aws-lambda';
import { NodejsFunction, type NodejsFunctionProps } from 'aws-cdk-lib/aws-lambda-nodejs';
import { Construct } from 'constructs';
import { distance } from 'fastest-levenshtein';
import * as needs from './needs';
import { suggest } from '../config/suggest';
import { own } from '../protocol/json';
import { LIMITS } from '../protocol/limits';
import { grant } from './access';
import { addLogGroup, addRole, allowLogs, explainRuntime, LOOPS_ALLOWED, PLATFORM } from './functions';
import { nodeEndpointProblem, type Laneway } from './laneway';
import { rangeProblems, refuse } from './props';
import { SHIFT_LENGTH, Shifts } from './shifts';

/** Give `entry`, a file that exports `handler = lambdaNode(options)`, or else prebuilt `code` and its `handler`. */
export interface LambdaNodesProps extends Omit<
  NodejsFunctionProps,
  'timeout' | 'retryAttempts' | 'maxEventAge' | 'onSuccess' | 'onFailure' | 'reservedConcurrentExecutions'
> {
  readonly laneway: Laneway;
  readonly endpoint: string;
  /** How many nodes run even while there is no work. With any, the context never sleeps. @default 0 */
  readonly minCount?: number;
  /** The most nodes that run under load. @default the endpoint's lanes */
  readonly maxCount?: number;
  /** A fixed number of nodes, in place of `minCount` and `maxCount`. @default the number follows the load */
  readonly count?: number;
  /** Node N is called `<name>-N`, in every shift. @default the endpoint's name */
  readonly name?: string;
  /** @default 512 */
  readonly memorySize?: number;
}

/** Every five fixed nodes need a schedule rule, which takes a statement in the function's policy. That policy holds 20 KB. */
const MOST_FIXED_NODES = 100;

function countProblems({ count, minCount, maxCount }: LambdaNodesProps): string[] {
  const problems = [
    ...rangeProblems('count', count, 0, MOST_FIXED_NODES),
    ...rangeProblems('minCount', minCount, 0, MOST_FIXED_NODES),
    ...rangeProblems('maxCount', maxCount, 0, LIMITS.lanesPerEndpoint),
  ];
  const unknown = Object.entries({ count, minCount, maxCount }).filter(([, value]) => Token.isUnresolved(value));
  if (unknown.length > 0) return unknown.map(([name]) => `${name}: is known only at deploy time; use a plain number`);
  if (count !== undefined && (minCount ?? maxCount) !== undefined) {
    problems.push('count: fixes both minCount and maxCount; give either count or those');
  }
  if ((minCount ?? 0) > (maxCount ?? Infinity)) {
    problems.push(`minCount: is ${minCount}, and maxCount is ${maxCount}; lower the one or raise the other`);
  }
  return problems;
}

/** The CDK has no list of a function's props at run time, so only a near miss of one of these can be refused. */
const OWN_PROPS = ['count', 'minCount', 'maxCount', 'memorySize'];

function misspelt(props: object): string[] {
  const isNear = (name: string) =>
    OWN_PROPS.some((own) => name !== own && distance(name.toLowerCase(), own.toLowerCase()) <= 2);
  return Object.keys(props)
    .filter(isNear)
    .map((name) => `${name}: is not a prop; ${suggest(name, OWN_PROPS)}`);
}

/** Runs an endpoint's nodes in Lambda, as many as its load needs. They work in shifts, as routers do. */
export class LambdaNodes extends Construct implements IGrantable {
  readonly function: LambdaFunction;
  readonly grantPrincipal: IPrincipal;
  /** The alarms on the function's throttles and errors, unless the context has `alarms: false`. */
  readonly alarms: readonly Alarm[];

  constructor(scope: Construct, id: string, props: LambdaNodesProps) {
    super(scope, id);
    const {
      laneway,
      endpoint,
      count,
      minCount = count ?? 0,
      maxCount = count,
      name = endpoint,
      ...functionProps
    } = props;
    const { host, monitoring, nodeCounts } = laneway._parts;
    const endpointProblem = nodeEndpointProblem(laneway.config, endpoint);
    const problems = [...countProblems(props), ...misspelt(functionProps)];
    if (endpointProblem) problems.push(`endpoint: ${endpointProblem}`);
    if (!props.entry && !props.code) problems.push('entry: is missing; name the file that calls lambdaNode()');
    if (problems.length > 0) refuse(this, problems);

    const logGroup = props.logGroup ?? addLogGroup(this, host.resources.removalPolicy);
    const role = props.role ?? addRole(this);
    if (!props.role) allowLogs(role, logGroup);
    if (props.vpc && !props.role) {
      role.addManagedPolicy(ManagedPolicy.fromAwsManagedPolicyName('service-role/AWSLambdaVPCAccessExecutionRole'));
    }
    this.function = new NodejsFunction(this, 'Function', {
      ...PLATFORM,
      ...LOOPS_ALLOWED,
      memorySize: 512,
      description: `Laneway ${laneway.config.name}: nodes of ${endpoint}, one invocation a seat`,
      ...functionProps,
      role,
      logGroup,
      timeout: SHIFT_LENGTH,
      // The SDK is bundled, because AWS changes the version that comes with the runtime.
      bundling: { bundleAwsSDK: true, mainFields: ['module', 'main'], ...props.bundling },
      environment: { ...props.environment, LANEWAY_CONTEXT: laneway.context },
    });
    this.grantPrincipal = this.function.grantPrincipal;
    explainRuntime(this.function);
    laneway.grantNode(this, endpoint);
    grant(host.resources, this, needs.lambdaNode());

    const seats = maxCount ?? Math.max(minCount, own(laneway.config.endpoints, endpoint)?.lanes ?? 0);
    new Shifts(this, 'Shifts', { host, function: this.function, name, endpoint, seats, fixedSeats: minCount });
    // The leader never asks for more nodes than lanes, so only a count that the user has set can be a mistake.
    nodeCounts.addFunction({ construct: this, endpoint, name, mostNodes: maxCount ?? minCount });
    this.alarms = monitoring.watchNodes(this, endpoint, this.function);
  }
}
