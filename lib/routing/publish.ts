import { read, write, type StorePorts } from '../platform/store/items';
import { DEPLOYMENT, type Deployment } from '../protocol/deployment';
import { AWS_LIMITS } from '../protocol/limits';
import { TIMING } from '../protocol/timing';
import { hasCurrentProtocol, PROTOCOL } from '../protocol/version';
import { DEPLOYMENT_KEY } from './deployment-store';
import { applyDeployment } from './generations';
import { storeRequest } from './request-store';
import { tableFits } from './table-store';

/** Room for an item's key, revision and attribute names. */
const ITEM_OVERHEAD_BYTES = 1024;

/** A deploy that could never take effect, however often it is tried. */
export class DeploymentTooLarge extends Error {
  override readonly name = 'DeploymentTooLarge';
}

/**
 * Stores what a deploy made, and tells the leader. If there is none, the next one reads it when its term begins.
 * Throws DeploymentTooLarge, and stores nothing, if it would not fit even in a routing table that holds nothing else.
 */
export async function publishDeployment(ports: StorePorts, made: Deployment): Promise<void> {
  const before = (await read(ports, DEPLOYMENT, DEPLOYMENT_KEY))?.value;
  const isUpgrade = before && !hasCurrentProtocol(before);
  const rollbackUntil = isUpgrade ? ports.clock.wall() + TIMING.rollbackMs : before?.rollbackUntil;
  const deployment = { ...made, protocol: PROTOCOL, mailboxes: true as const, rollbackUntil };
  const fitsItem = Buffer.byteLength(DEPLOYMENT.encode(deployment)) <= AWS_LIMITS.itemBytes - ITEM_OVERHEAD_BYTES;
  if (!fitsItem || !tableFits(applyDeployment(undefined, deployment, ''))) {
    throw new DeploymentTooLarge(
      `the config is too large for the routing table, which is one DynamoDB item of ${AWS_LIMITS.itemBytes / 1024} KB; ` +
        'shorten its routes and their "when" patterns, give endpoints fewer "lanes", or split the context',
    );
  }
  await write(ports, DEPLOYMENT, DEPLOYMENT_KEY, deployment);
  await storeRequest(ports, { kind: 'deployed' });
}
