import { CfnResource, Token, Validations } from 'aws-cdk-lib';
import type { CfnScalableTarget } from 'aws-cdk-lib/aws-applicationautoscaling';
import type { BaseService, CfnService } from 'aws-cdk-lib/aws-ecs';
import type { IPrincipal } from 'aws-cdk-lib/aws-iam';
import type { IConstruct } from 'constructs';
import type { Config } from '../protocol/config';

/** Something that runs nodes of one endpoint. */
interface Fleet {
  readonly construct: IConstruct;
  readonly endpoint: string;
  readonly mostNodes: number;
}

interface FunctionFleet extends Fleet {
  /** Its nodes' names begin with this. */
  readonly name: string;
}

function resourcesIn<Resource>(scope: IConstruct, type: string): Resource[] {
  const found = scope.node.findAll().filter((each) => CfnResource.isCfnResource(each) && each.cfnResourceType === type);
  return found as Resource[];
}

/**
 * Finds the endpoints that can have more nodes than lanes, where the other nodes would be idle, and those whose nodes
 * the leader cannot count because they share their names.
 */
export class NodeCounts {
  private readonly functions: FunctionFleet[] = [];
  private readonly grants = new Map<IPrincipal, Set<string>>();

  constructor(private readonly config: Config) {}

  addFunction(fleet: FunctionFleet): void {
    const { construct, endpoint, name } = fleet;
    const twin = this.functions.find((other) => other.endpoint === endpoint && other.name === name);
    if (twin) {
      Validations.of(construct).addWarning(
        'LanewaySharedNodeName',
        `Its nodes of "${endpoint}" have the same names as those of ${twin.construct.node.path}, so the leader cannot ` +
          'tell which are missing, and will not scale them out. Give one of the two another "name".',
      );
    }
    this.functions.push(fleet);
  }

  /** An ECS service whose task role has this grant is taken to run one node in each task. */
  addGrant(principal: IPrincipal, endpoint: string): void {
    this.grants.set(principal, (this.grants.get(principal) ?? new Set<string>()).add(endpoint));
  }

  /** Call it once the whole app is built. */
  warn(app: IConstruct): void {
    const fleets = [...this.functions, ...this.services(app)];
    for (const [endpoint, { lanes }] of Object.entries(this.config.endpoints)) {
      const sharers = fleets.filter((fleet) => fleet.endpoint === endpoint);
      const total = sharers.reduce((sum, { mostNodes }) => sum + mostNodes, 0);
      for (const { construct } of total > lanes ? sharers : []) {
        Validations.of(construct).addWarning(
          'LanewayMoreNodesThanLanes',
          `"${endpoint}" can have ${total} nodes and has ${lanes} ${lanes === 1 ? 'lane' : 'lanes'}. A node without ` +
            'a lane gets no work; run fewer nodes, or give the endpoint more "lanes".',
        );
      }
    }
  }

  private services(app: IConstruct): Fleet[] {
    return resourcesIn<CfnService>(app, 'AWS::ECS::Service').flatMap(({ node, desiredCount = 1 }) => {
      const construct = node.scope as IConstruct & Partial<Pick<BaseService, 'taskDefinition'>>;
      const role = construct.taskDefinition?.taskRole;
      const endpoints = [...((role && this.grants.get(role)) ?? [])];
      const targets = resourcesIn<CfnScalableTarget>(construct, 'AWS::ApplicationAutoScaling::ScalableTarget');
      const counts = [desiredCount, ...targets.map(({ maxCapacity }) => maxCapacity)];
      const mostNodes = Math.max(0, ...counts.filter((count) => !Token.isUnresolved(count)));
      // A role with several endpoints may be shared by their services, so it does not show which one a service runs.
      return endpoints.length === 1 ? endpoints.map((endpoint) => ({ construct, endpoint, mostNodes })) : [];
    });
  }
}
