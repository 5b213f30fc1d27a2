import { deflateSync, inflateSync } from 'node:zlib';
import { CONFIG, type Config } from './config';
import type { Deployment } from './deployment';
import type { SeatGroup } from './seat';

// The properties of the custom resources that the deploy hook serves. CloudFormation turns every scalar into a string.

export const HOOK_TYPES = { deployment: 'Custom::LanewayDeployment', shifts: 'Custom::LanewayShifts' } as const;

export interface DeploymentProperties extends Omit<Deployment, 'config' | 'entryId'> {
  readonly packedConfig: string;
  /** Whether the lanes' queues are deleted when the context is removed from its stack. */
  readonly lanesAtTeardown: 'delete' | 'retain';
}

export interface ShiftsProperties extends SeatGroup {
  readonly functionName: string;
  readonly seats: string;
  /** Stacks of the first release have none, since all their seats are fixed. */
  readonly fixedSeats?: string;
  /** The name that deployed stacks have for the seats' `buildId`. */
  readonly release: string;
}

/**
 * The config is compressed because an update's event holds both the old and the new properties, and must fit Lambda's
 * limit for an asynchronous call. That also keeps CloudFormation from reading `{{resolve:...}}` in a pattern as its
 * own.
 */
export function packConfig(config: Config): string {
  return deflateSync(CONFIG.encode(config)).toString('base64');
}

export function unpackConfig(packed: string): Config {
  return CONFIG.decode(inflateSync(Buffer.from(packed, 'base64')).toString());
}
