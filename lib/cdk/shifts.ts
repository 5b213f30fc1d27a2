import { CustomResource, Duration, Lazy, Stack } from 'aws-cdk-lib';
import { Rule, RuleTargetInput, Schedule } from 'aws-cdk-lib/aws-events';
import type { IRole } from 'aws-cdk-lib/aws-iam';
import {
  CfnPermission,
  type CfnFunction,
  type Function as LambdaFunction,
  type IFunction,
} from 'aws-cdk-lib/aws-lambda';
import { Construct } from 'constructs';
import * as needs from './needs';
import { HOOK_TYPES, type ShiftsProperties } from '../protocol/deploy-hook';
import { digest } from '../protocol/json';
import type { FunctionSeats } from '../protocol/scale';
import { scheduledSeats, shiftEvent, type ShiftEvent } from '../protocol/seat';
import { grant } from './access';
import type { Resources } from './resources';

export const SHIFT_LENGTH = Duration.minutes(15);
export const HOOK_TIMEOUT = Duration.minutes(3);
/** Without this timeout, CloudFormation waits an hour for a deploy hook that has crashed. */
export const HOOK_SERVICE_TIMEOUT = Duration.minutes(10);
const TICK = Duration.minutes(1);
const TARGETS_PER_RULE = 5;

/** The parts of a context that shifts need. */
export interface ShiftHost {
  readonly resources: Resources;
  readonly hook: IFunction;
  /** The roles that start shifts, by name. */
  readonly invokers: Readonly<Record<string, IRole>>;
  readonly deployment: CustomResource;
}

interface ShiftsProps extends Omit<FunctionSeats, 'crew' | 'functionName'> {
  readonly host: ShiftHost;
  readonly function: LambdaFunction;
}

/** A hash of the function's code and settings. When it changes, the invocations that are running are out of date. */
function releaseOf(fn: LambdaFunction): string {
  const produce = () => {
    const { code, handler, runtime, architectures, environment, memorySize, layers, role, vpcConfig } = fn.node
      .defaultChild as CfnFunction;
    const settings = [code, handler, runtime, architectures, environment, memorySize, layers, role, vpcConfig];
    return digest(JSON.stringify(Stack.of(fn).resolve(settings)));
  };
  return Lazy.uncachedString({ produce });
}

/** Keeps one invocation of a function running in each seat that is needed, from its deploy until its removal. */
export class Shifts extends Construct {
  constructor(scope: Construct, id: string, { host, function: fn, ...seats }: ShiftsProps) {
    super(scope, id);
    // The seats are named after the construct's path. When a construct is renamed, CloudFormation creates the new one
    // before it deletes the old, and that deletion would close any seats that the two shared.
    const crew = this.node.addr.slice(-12);
    grant(host.resources, fn, needs.shifts(crew));

    // Lambda need not retry a failed invocation, since the schedule invokes the function again within a minute.
    fn.configureAsyncInvoke({ retryAttempts: 0, maxEventAge: TICK });
    const group = { ...seats, crew };
    const events = Array.from({ length: scheduledSeats(group) }, (_, index) => shiftEvent(group, index + 1));
    for (let first = 0; first < events.length; first += TARGETS_PER_RULE) {
      this.addWatchdog(`Watchdog${first / TARGETS_PER_RULE}`, fn, events.slice(first, first + TARGETS_PER_RULE));
    }

    // These permissions are on the function and not in the invokers' roles. Those would otherwise grow with each group
    // of seats and name functions in other stacks, and the routers' role and function would depend on each other.
    const permissions = Object.entries(host.invokers).map(([name, role]) =>
      this.allowInvoke(`${name}Permission`, fn, { principal: role.roleArn }),
    );
    const properties: ShiftsProperties = {
      functionName: fn.functionName,
      ...group,
      seats: String(group.seats),
      fixedSeats: String(group.fixedSeats),
      release: releaseOf(fn),
    };
    new CustomResource(this, 'Seats', {
      resourceType: HOOK_TYPES.shifts,
      serviceToken: host.hook.functionArn,
      serviceTimeout: HOOK_SERVICE_TIMEOUT,
      properties,
    }).node.addDependency(...permissions, host.deployment);
  }

  private addWatchdog(id: string, fn: LambdaFunction, events: readonly ShiftEvent[]): void {
    const rule = new Rule(this, id, { schedule: Schedule.rate(TICK), description: `Fills ${fn.node.path}'s seats` });
    const retryPolicy = { maximumEventAgeInSeconds: TICK.toSeconds() };
    for (const event of events) {
      rule.addTarget({ bind: () => ({ arn: fn.functionArn, input: RuleTargetInput.fromObject(event), retryPolicy }) });
    }
    this.allowInvoke(`${id}Permission`, fn, { principal: 'events.amazonaws.com', sourceArn: rule.ruleArn });
  }

  private allowInvoke(id: string, fn: LambdaFunction, who: { principal: string; sourceArn?: string }): CfnPermission {
    return new CfnPermission(this, id, { action: 'lambda:InvokeFunction', functionName: fn.functionArn, ...who });
  }
}
