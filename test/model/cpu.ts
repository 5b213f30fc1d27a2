import { CONTROL_CONNECTIONS, dataConnections } from '../../lib/platform/aws/traffic';
import type { Call } from './network';
import { clientOf } from './sdk';
import type { Time } from './time';

/** Lambda gives a whole core at this much memory. */
const MB_PER_CORE = 1769;

/**
 * Milliseconds of one core. The first two are fitted to what `npm run bench -- bundle stateful` measures for a command,
 * and err on the dear side. A handshake's cost is an assumption.
 */
const COST_MS = { call: 0.37, message: 0.055, handshake: 3 };
const HANDSHAKE_ROUND_TRIPS = 2;

const countOf = (value: unknown) => (Array.isArray(value) ? value.length : 0);

/** A Lambda function's share of a core. Calls and replies queue for it, and timers fire behind them. */
export class Cpu {
  private readonly share: number;
  private freeAt = 0;
  private busyMs = 0;
  private sampled = { at: 0, busyMs: 0, use: 0 };
  /** For each of the SDK's clients, how many connections are open, and how many calls are under way. */
  private readonly pools = new Map<string, { open: number; calls: number }>();

  constructor(
    private readonly time: Time,
    private readonly memoryMb: number,
  ) {
    this.share = Math.min(1, memoryMb / MB_PER_CORE);
    this.sampled.at = time.now();
  }

  /** The share of the time that it has been busy since the last sample, as a node measures it. */
  sample(): number {
    const at = this.time.now();
    const busyMs = this.busyMs - Math.max(0, this.freeAt - at);
    const last = this.sampled;
    if (at - last.at >= 500) this.sampled = { at, busyMs, use: Math.min(1, (busyMs - last.busyMs) / (at - last.at)) };
    return this.sampled.use;
  }

  /** Queues some work, and returns how long it is until that is done. */
  spend(coreMs: number): number {
    const now = this.time.now();
    this.busyMs += coreMs / this.share;
    this.freeAt = Math.max(now, this.freeAt) + coreMs / this.share;
    return this.freeAt - now;
  }

  /** Returns how long it is until the call leaves. */
  beginCall(call: Call, roundTripMs: number): number {
    const { name } = clientOf(call);
    const pool = this.pools.get(name) ?? { open: 0, calls: 0 };
    this.pools.set(name, pool);
    const connects = ++pool.calls > pool.open && pool.open < this.mostConnections(name);
    if (connects) pool.open++;
    const coreMs = COST_MS.call / 2 + COST_MS.message * countOf(call.input) + (connects ? COST_MS.handshake : 0);
    return this.spend(coreMs) + (connects ? HANDSHAKE_ROUND_TRIPS * roundTripMs : 0);
  }

  /** Returns how long it is until the caller has the reply. */
  endCall(call: Call, result: unknown): number {
    this.pools.get(clientOf(call).name)!.calls--;
    return this.spend(COST_MS.call / 2 + (call.operation === 'receive' ? COST_MS.message * countOf(result) : 0));
  }

  private mostConnections(client: string): number {
    if (client.endsWith('poll')) return Infinity;
    if (client.endsWith('control')) return CONTROL_CONNECTIONS;
    return dataConnections({ AWS_LAMBDA_FUNCTION_MEMORY_SIZE: String(this.memoryMb) });
  }
}
