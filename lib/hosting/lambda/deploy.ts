import { DeleteQueueCommand, SQSClient } from '@aws-sdk/client-sqs';
import type { CloudFormationCustomResourceEvent as HookEvent } from 'aws-lambda';
import { clientSettings } from '../../platform/aws/call';
import type { Connection } from '../../platform/aws/connect';
import { ServiceError, type Functions, type Ports } from '../../platform/ports';
import { HOOK_TYPES, unpackConfig, type DeploymentProperties, type ShiftsProperties } from '../../protocol/deploy-hook';
import { digest } from '../../protocol/json';
import { reserveForRouters } from './reservation';
import { deployContext, deployFunction, removeFunction } from './rollout';
import { warmTable } from './warm-table';

/** Does what one of the construct's custom resources asks. */
export async function applyHookEvent(ports: Connection, functions: Functions, event: HookEvent): Promise<void> {
  const { ServiceToken, ServiceTimeout, ...properties } = event.ResourceProperties;
  const removed = event.RequestType === 'Delete';
  if (event.ResourceType === HOOK_TYPES.shifts) {
    const shifts = properties as ShiftsProperties;
    await (removed ? endShifts(ports, shifts) : startShifts(ports, functions, shifts));
  } else if (removed) {
    await deleteLanes(properties as DeploymentProperties);
  } else {
    const { packedConfig, lanesAtTeardown, ...resources } = properties as DeploymentProperties;
    // CloudFormation ends each queue name with random characters, so a replaced entry queue gets another id.
    const entryId = digest(resources.entryQueueUrl).slice(0, 8);
    const config = unpackConfig(packedConfig);
    await deployContext(ports, functions, { ...resources, entryId, config });
    const before = event.RequestType === 'Update' ? unpackConfig(event.OldResourceProperties.packedConfig) : undefined;
    await warmTable(ports, ports.context, config, before);
  }
}

async function startShifts(ports: Ports, functions: Functions, properties: ShiftsProperties) {
  const { seats, fixedSeats = seats, release: buildId, ...group } = properties;
  await deployFunction(ports, functions, { ...group, seats: Number(seats), fixedSeats: Number(fixedSeats) }, buildId);
  // This comes last because it is not retried, and by now IAM is sure to know the hook's new policy.
  if (group.endpoint === undefined) await reserveForRouters(ports.log, group.functionName, Number(seats));
}

async function endShifts(ports: Ports, { crew, release: buildId }: ShiftsProperties) {
  await removeFunction(ports, crew, buildId).catch((error: unknown) => {
    // A table that was deleted by hand has ended the shifts already, and must not block the stack's deletion.
    if (!(error instanceof ServiceError && error.code === 'ResourceNotFoundException')) throw error;
  });
}

/**
 * A lane that an update removes must be kept until it has drained, but CloudFormation applies the same deletion policy
 * when the whole stack is deleted. So the template always retains lanes, and this deletes them with the stack.
 */
async function deleteLanes({ lanesAtTeardown, laneUrls, packedConfig }: DeploymentProperties) {
  if (lanesAtTeardown !== 'delete') return;
  const sqs = new SQSClient({ ...clientSettings({}), useQueueUrlAsEndpoint: false });
  for (const [name, { external }] of Object.entries(unpackConfig(packedConfig).endpoints)) {
    const deletions = (external ? [] : (laneUrls[name] ?? [])).map((QueueUrl) =>
      sqs.send(new DeleteQueueCommand({ QueueUrl })).catch((error: Error) => {
        // The role may delete only queues with the context's tag. A deleted queue has no tags, so it can give
        // AccessDenied.
        if (!/QueueDoesNotExist|AccessDenied/.test(error.name)) throw error;
      }),
    );
    await Promise.all(deletions);
  }
}
