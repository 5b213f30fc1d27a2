import type { NodeBeat, RouterBeat } from '../protocol/heartbeat';
import { TIMING } from '../protocol/timing';

export interface Member<Beat> {
  readonly beat: Beat;
  readonly heardAt: number;
  /** When it was first heard, or first heard again after a silence. */
  readonly since: number;
  /**
   * It was taken for dead and then heard again. That heartbeat may have been a late one from a process that is dead.
   */
  readonly returned: boolean;
  /** When it last began or ceased to say that it has stalled. */
  readonly stallChangedAt: number;
}

/** A gap this long between a router's own heartbeats means that one was lost. */
const GAP_MS = TIMING.heartbeatMs * 1.6;
/** A heartbeat that lay in the inbox for longer says nothing about now, and shows that the router has fallen behind. */
const STALE_BEAT_MS = 2500;
/** A router that is far behind may receive a heartbeat only every few seconds. */
const DELAY_REMEMBERED_MS = 15_000;
const FORGET_MS = 120_000;

/** Nodes of the first release put messages back for at most 20 s, and do not say so. */
const deferredMsOf = (beat: NodeBeat | RouterBeat) => (beat.kind === 'node' ? (beat.deferredMs ?? 20_000) : 0);

const hasStalled = (beat?: NodeBeat | RouterBeat) => beat?.kind === 'node' && beat.stalled !== undefined;

/**
 * One router's view of who is alive, from the heartbeats in its inbox. Times are by its own monotonic clock.
 * A router's own heartbeats travel the same way as everyone's. Another's silence counts only while those keep coming
 * back, so an outage of SNS or a backlog in the inbox makes nobody seem dead.
 */
export class Membership {
  private readonly members = new Map<string, Member<NodeBeat | RouterBeat>>();
  /**
   * Members that died or said goodbye. They stay so until they are heard again, even if this router goes deaf
   * meanwhile.
   */
  private readonly departed = new WeakSet<object>();
  /** When the latest of its own heartbeats to come back was sent. */
  private echoSentAt = -Infinity;
  /** Since when its own heartbeats have come back with no gap, and no heartbeat has been stale. */
  private hearingSince = Infinity;
  private lastStale = { at: -Infinity, ageMs: 0 };

  constructor(private readonly self: { readonly id: string; readonly seat: number }) {}

  /** `ageMs` is how long the heartbeat lay in the inbox. Returns false if it is stale, repeated or out of order. */
  hear(beat: NodeBeat | RouterBeat, now: number, ageMs: number): boolean {
    const known = this.members.get(beat.id);
    // Two routers in one seat read one inbox, so each misses the heartbeats that the other receives.
    const sharesInbox = beat.kind === 'router' && beat.seat === this.self.seat && beat.id !== this.self.id;
    if (ageMs > STALE_BEAT_MS) this.lastStale = { at: now, ageMs };
    if (ageMs > STALE_BEAT_MS || sharesInbox) this.hearingSince = now;
    if (ageMs > STALE_BEAT_MS || (known && known.beat.sequence >= beat.sequence)) return false;
    if (beat.kind === 'router' && beat.id === this.self.id) this.echo(beat.sentAt, now);
    const returned = known !== undefined && this.isDead(beat.id, now);
    const history = known && !returned ? known : { since: now, returned };
    const stallChangedAt = hasStalled(beat) === hasStalled(known?.beat) ? (known?.stallChangedAt ?? -Infinity) : now;
    this.members.set(beat.id, { ...history, beat, stallChangedAt, heardAt: now - ageMs });
    return true;
  }

  /**
   * A heartbeat that was sent at `sentAt` has come through. A router that saves its own heartbeats while a node's keep
   * coming calls this for each of those.
   */
  echo(sentAt: number, now: number): void {
    if (sentAt - this.echoSentAt > GAP_MS) this.hearingSince = now;
    this.echoSentAt = Math.max(this.echoSentAt, sentAt);
  }

  /** Whether its own heartbeats have stopped coming back. */
  isDeaf(now: number): boolean {
    return now - this.echoSentAt > TIMING.silenceMs;
  }

  /** Whether it has listened for long enough to have heard every live node. */
  hasHeardAll(now: number): boolean {
    return !this.isDeaf(now) && now - this.hearingSince > GAP_MS;
  }

  /** Whether it has heard well for long enough that a member that was silent all that time would be dead by now. */
  canDetectDeaths(now: number): boolean {
    return !this.isDeaf(now) && now - this.hearingSince >= TIMING.silenceMs;
  }

  /** How long heartbeats lie in the inbox, if they have lately come too late to be used. */
  inboxDelayMs(now: number): number | undefined {
    return now - this.lastStale.at < DELAY_REMEMBERED_MS ? this.lastStale.ageMs : undefined;
  }

  isDead(id: string, now: number): boolean {
    const member = this.members.get(id);
    if (member && this.departed.has(member)) return true;
    const silentSince = Math.max(member?.heardAt ?? -Infinity, this.hearingSince);
    return now - silentSince >= TIMING.silenceMs && this.echoSentAt - silentSince > GAP_MS;
  }

  /** For how long the live member that was heard least recently has been silent. */
  longestSilenceMs(now: number): number {
    return this.alive(now).reduce((longest, { heardAt }) => Math.max(longest, now - heardAt), 0);
  }

  /** The last heartbeat of a node, even of one that is dead or gone. */
  lastBeat(id: string): NodeBeat | undefined {
    const beat = this.members.get(id)?.beat;
    return beat?.kind === 'node' ? beat : undefined;
  }

  nodes(now: number): Member<NodeBeat>[] {
    return this.alive(now).filter((member): member is Member<NodeBeat> => member.beat.kind === 'node');
  }

  /** What nodes that died or left had deferred: whose, of which generation, and for how much longer it may stay hidden. */
  leftHidden(now: number): { endpoint: string; generation: number; ms: number }[] {
    return [...this.members.values()].flatMap((member) => {
      const { beat, heardAt } = member;
      if (!this.departed.has(member) || beat.kind !== 'node' || beat.deferredGeneration === undefined) return [];
      const ms = heardAt + deferredMsOf(beat) + TIMING.clearMs - now;
      return ms > 0 ? { endpoint: beat.endpoint, generation: beat.deferredGeneration, ms } : [];
    });
  }

  routers(now: number): RouterBeat[] {
    return this.alive(now).flatMap(({ beat }) => (beat.kind === 'router' ? [beat] : []));
  }

  private alive(now: number): Member<NodeBeat | RouterBeat>[] {
    const alive = [];
    for (const [id, member] of this.members) {
      const { beat } = member;
      const gone = (beat.kind === 'node' ? beat.phase : beat.role) === 'gone';
      if (gone || this.isDead(id, now)) this.departed.add(member);
      else alive.push(member);
      if (this.departed.has(member) && now - member.heardAt > FORGET_MS + deferredMsOf(member.beat))
        this.members.delete(id);
    }
    return alive;
  }
}
