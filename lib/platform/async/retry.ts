import { backoff } from '../../protocol/backoff';
import { ServiceError, type Ports } from '../ports';
import { sleep } from './time';

export interface RetryPolicy {
  /** How long to wait before the next try, or undefined to give up and throw the error. `tries` counts from 1. */
  waitMs(error: unknown, tries: number): number | undefined;
  /** Awaited before each try. It ends the retrying by throwing. */
  beforeTry?(): Promise<void> | undefined;
  /** Does the waiting. It ends the retrying by rejecting. @default a plain sleep */
  pause?(ms: number): Promise<void>;
}

/** Repeats a call that is safe to repeat, for as long as the policy says. */
export async function retryWith<T>(
  { clock }: Pick<Ports, 'clock'>,
  policy: RetryPolicy,
  call: () => Promise<T>,
): Promise<T> {
  for (let tries = 1; ; tries++) {
    const permission = policy.beforeTry?.();
    if (permission) await permission;
    try {
      return await call();
    } catch (error) {
      const waitMs = policy.waitMs(error, tries);
      if (waitMs === undefined) throw error;
      await (policy.pause?.(waitMs) ?? sleep(clock, waitMs));
    }
  }
}

export const isTransient = (error: unknown) => error instanceof ServiceError && error.transient;

/** Repeats a call to AWS while it fails in a way that may pass, up to `mostTries` times in all. */
export function retrying<T>(
  ports: Pick<Ports, 'clock' | 'random'>,
  mostTries: number,
  call: () => Promise<T>,
  tries = 1,
): Promise<T> {
  // Each command makes two of these calls in its router, so one that succeeds at once sets nothing else up.
  return call().catch(async (error: unknown) => {
    if (tries >= mostTries || !isTransient(error)) throw error;
    await sleep(ports.clock, backoff(tries, 50, 2000) * (0.5 + ports.random() / 2));
    return retrying(ports, mostTries, call, tries + 1);
  });
}
