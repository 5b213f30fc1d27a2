import { Loop } from '../../platform/async/loop';
import type { Functions, MappingState, Ports } from '../../platform/ports';
import type { Decision } from '../../protocol/cluster-view';
import type { RoutingTable } from '../../protocol/routing-table';

/** Lambda allows an account about 15 such calls a second, for all its functions together. */
const SWITCHING_LOOK_MS = 2000;
/** A deploy may switch the mapping on, and a deposed leader's late call may switch it either way. */
const LOOK_MS = 60_000;
/** Traffic must have been steady for this long before the mapping is switched off, so that it is switched rarely. */
const OFF_AFTER_MS = 60_000;

/**
 * Keeps the entry queue's event source mapping on unless the leader suffices. A switch takes an unknown time, so nothing
 * rests on it: the leader and the mapping may both forward at any moment.
 */
export class MappingSwitch {
  /** As Lambda last reported it. */
  state?: MappingState;
  private target?: { readonly mappingId: string; readonly state: 'on' | 'off' };
  private leaderSufficesSince?: number;
  private readonly loop: Loop;

  constructor(
    private readonly ports: Ports,
    private readonly functions: Functions | undefined,
    private readonly leads: () => boolean,
    private readonly onSwitch: (decision: Decision) => void,
  ) {
    const restMs = () => (this.target && this.state !== this.target.state ? SWITCHING_LOOK_MS : LOOK_MS);
    this.loop = new Loop(ports, "switch the entry queue's mapping", () => this.step(), restMs);
  }

  follow(
    { deployment: { config, mappingId, rollbackUntil = -Infinity }, scale }: RoutingTable,
    isStalled: boolean,
  ): void {
    const now = this.ports.clock.now();
    // The release that a rollback brings back would never switch the mapping on again.
    const mayRollBack = this.ports.clock.wall() < rollbackUntil;
    const suffices = config.forwarding === 'auto' && scale?.mode === 'steady' && !mayRollBack;
    this.leaderSufficesSince = suffices ? (this.leaderSufficesSince ?? now) : undefined;
    const isDue = isStalled || this.state === 'off' || now - (this.leaderSufficesSince ?? now) >= OFF_AFTER_MS;
    const state = suffices && (isDue || this.target?.state === 'off') ? 'off' : 'on';
    if (mappingId === this.target?.mappingId && (!mappingId || state === this.target?.state)) return;
    // What Lambda reported before may not show a switch that was asked for just now.
    if (state === 'on' || mappingId !== this.target?.mappingId) this.state = this.target ? 'switching' : undefined;
    this.target = mappingId ? { mappingId, state } : undefined;
    this.loop.runNow();
  }

  stop(): Promise<void> {
    return this.loop.stop();
  }

  private async step(): Promise<void> {
    const { functions, target } = this;
    if (!functions || !target) return;
    const isFirstLook = this.state === undefined;
    const state = await functions.mappingState(target.mappingId);
    if (target !== this.target) return;
    this.state = state;
    // A new leader that finds the mapping off may want it so, and says that at its next step.
    if (state === target.state || state === 'switching' || isFirstLook || !this.leads()) return;
    this.state = 'switching';
    await functions.switchMapping(target.mappingId, target.state);
    const why =
      target.state === 'on' ? 'the leader may not suffice, or may sleep' : 'the leader forwards alone for less';
    this.onSwitch({ kind: 'scale', what: `Lambda's mapping is switched ${target.state}`, why });
  }
}
