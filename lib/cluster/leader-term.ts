import { invariant } from '../platform/invariant';

// What a router may do while it holds the leader's lease.
//
//   elected ──writeStored──▶ certain ──beginWrite of a generation or rest, or writeInDoubt──▶ uncertain
//                               ▲                                                             │
//                               └─────────────────────────writeStored─────────────────────────┘
//
// `end` leads from each of those states to `ended`, which is final.

export type TermState =
  /**
   * It has the lease, but a write of the last leader's may still land. It does nothing until it has written the table.
   */
  | 'elected'
  /** Its last write is the stored table, or one that has the same generation is on its way. */
  | 'certain'
  /** The stored table may have another generation than its copy, so it must read the table to learn the current one. */
  | 'uncertain'
  | 'ended';

/**
 * One unbroken spell as leader. A router whose lease lapses and is then renewed begins another, with the same number.
 */
export class LeaderTerm {
  private current: TermState = 'elected';

  constructor(
    readonly number: number,
    /** The term in which the router holds the lease at this moment, if it does. */
    private readonly leasedTerm: () => number | undefined,
  ) {}

  get state(): TermState {
    return this.current;
  }

  /** Whether it may write the table. The lease can run out at any moment, so ask again after each wait. */
  get leads(): boolean {
    return this.current !== 'ended' && this.leasedTerm() === this.number;
  }

  /** Whether it may also forward, apply requests and report. */
  get acts(): boolean {
    return this.current !== 'elected' && this.leads;
  }

  /** Whether the generation in its copy of the table is the current one, with no need to read the table. */
  get knowsGeneration(): boolean {
    return this.current === 'certain' && this.leads;
  }

  /** Nodes may act on a new generation or rest as soon as it is stored, which is before the leader hears that it is. */
  beginWrite({ bindsForwarders }: { bindsForwarders: boolean }): void {
    invariant(this.current !== 'ended', 'a leader whose term has ended does not write the table');
    invariant(this.current !== 'elected' || !bindsForwarders, "a leader's first write changes no generation");
    if (bindsForwarders) this.current = 'uncertain';
  }

  /**
   * Every earlier write that is still on its way, its own or a deposed leader's, names a revision that has now gone.
   */
  writeStored(): void {
    if (this.current !== 'ended') this.current = 'certain';
  }

  /**
   * The write failed and may land yet, or found another revision stored. Only a later write that is stored settles it:
   * after a read, the failed write could still land, and nodes would follow a table that the leader never sees.
   */
  writeInDoubt(): void {
    if (this.current === 'certain') this.current = 'uncertain';
  }

  end(): void {
    invariant(this.current !== 'ended', 'a term ends once');
    this.current = 'ended';
  }
}
