import { abilitiesOf, type NodeBeat } from '../protocol/heartbeat';

export interface Candidate {
  readonly beat: NodeBeat;
  readonly drained: boolean;
  readonly stalled: boolean;
  /**
   * Its heartbeats are regular and healthy. Any other node keeps its lanes, but gets more only if no steady one can.
   */
  readonly steady: boolean;
}

export interface LaneNeeds {
  readonly id: number;
  /** The node that has it or is about to. */
  readonly holder?: string;
  readonly pinnedTo?: string;
  /** Lanes that must be on other nodes. */
  readonly apartFrom: readonly number[];
}

export interface Placement {
  readonly node: string;
  /** Why the lane moves. It is set only if the node is not the lane's holder. */
  readonly why?: string;
}

interface NodeLoad extends Candidate {
  readonly weight: number;
  readonly abilities: ReadonlySet<string>;
  readonly lanes: Set<LaneNeeds>;
}

/** A node that is short of CPU, memory or handler slots gets half its share of lanes: see strain.ts. */
const STRAINED_WEIGHT = 0.5;
const BALANCING_MOVES_PER_ROUND = 32;

/**
 * Chooses a node for each of an endpoint's lanes. A lane moves only if a rule forbids its node, or if moving it
 * lowers the share of the busier of the two nodes. So the same inputs never move a lane back, and lanes do not flap.
 */
export function placeLanes(lanes: readonly LaneNeeds[], candidates: readonly Candidate[]): Map<number, Placement> {
  const layout = new Layout(lanes, candidates);
  if (candidates.length === 0) return layout.placements;
  // The most constrained go first, then the busiest, which leaves small lanes to even things out.
  const freedom = (lane: LaneNeeds) => (lane.pinnedTo ? 0 : lane.apartFrom.length > 0 ? 1 : 2);
  const ordered = lanes.toSorted((a, b) => freedom(a) - freedom(b) || layout.load(b) - layout.load(a) || a.id - b.id);
  for (const lane of ordered) {
    // Nearly every lane is settled, and comparing each with every node would take most of a small router's CPU.
    if (layout.isSettled(lane)) continue;
    const { allowed, objection } = layout.allowed(lane);
    const node = layout.nodeOf(lane);
    if (!node || !allowed.includes(node)) layout.move(lane, layout.best(lane, allowed), objection ?? 'it has no owner');
  }
  for (let moves = 0; moves < BALANCING_MOVES_PER_ROUND && layout.balanceOnce(); moves++);
  return layout.placements;
}

/** The placement that is being worked out: which node has which lanes so far. */
class Layout {
  readonly placements = new Map<number, Placement>();
  private readonly nodes = new Map<string, NodeLoad>();
  private readonly loads = new Map<number, number>();
  private readonly missingAbilities = new Map<number, { ability: string; waiting: boolean }[]>();

  constructor(lanes: readonly LaneNeeds[], candidates: readonly Candidate[]) {
    for (const candidate of candidates.toSorted((a, b) => (a.beat.id < b.beat.id ? -1 : 1))) {
      const { beat } = candidate;
      const weight = beat.capacity * (beat.strained ? STRAINED_WEIGHT : 1);
      this.nodes.set(beat.id, { ...candidate, weight, abilities: new Set(abilitiesOf(beat)), lanes: new Set() });
      for (const { id, load } of beat.lanes) this.loads.set(id, load);
      for (const missing of beat.lacks)
        this.missingAbilities.set(missing.lane, [...(this.missingAbilities.get(missing.lane) ?? []), missing]);
    }
    for (const lane of lanes) {
      const node = this.nodes.get(lane.holder ?? '');
      if (node) this.move(lane, node);
    }
  }

  load(lane: LaneNeeds): number {
    return this.loads.get(lane.id) ?? 0;
  }

  nodeOf(lane: { id: number }): NodeLoad | undefined {
    return this.nodes.get(this.placements.get(lane.id)?.node ?? '');
  }

  move(lane: LaneNeeds, node: NodeLoad, why?: string): void {
    this.nodeOf(lane)?.lanes.delete(lane);
    node.lanes.add(lane);
    this.placements.set(lane.id, { node: node.beat.id, why: node.beat.id === lane.holder ? undefined : why });
  }

  /** Whether the lane has a node that meets every rule. */
  isSettled(lane: LaneNeeds): boolean {
    const current = this.nodeOf(lane);
    return current !== undefined && this.rulesFor(lane).every(([, holds]) => holds(current));
  }

  /** What a lane's node should be like, the most important first. */
  private rulesFor(lane: LaneNeeds): (readonly [objection: string, holds: (node: NodeLoad) => boolean])[] {
    const current = this.nodeOf(lane);
    const missing = this.missingAbilities.get(lane.id) ?? [];
    const able = (waiting: boolean) =>
      missing
        .filter((entry) => entry.waiting === waiting)
        .map(
          ({ ability }) =>
            [`its node cannot handle ${ability}`, (node: NodeLoad) => node.abilities.has(ability)] as const,
        );
    return [
      ['a real node has come', (node) => !node.beat.caretaker],
      ...able(true),
      ['', (node) => node.steady || node === current],
      ['its node has stalled', (node) => !node.stalled],
      ['its node is drained', (node) => !node.drained],
      ...able(false),
      [`a key of it is pinned to ${lane.pinnedTo}`, (node) => !lane.pinnedTo || node.beat.name === lane.pinnedTo],
      ['two spread keys shared a node', (node) => lane.apartFrom.every((id) => this.nodeOf({ id }) !== node)],
    ];
  }

  /** Narrows the nodes by each rule in turn, skipping a rule that no node left can meet. */
  allowed(lane: LaneNeeds): { allowed: NodeLoad[]; objection?: string } {
    const current = this.nodeOf(lane);
    let allowed = [...this.nodes.values()];
    let objection: string | undefined;
    for (const [reason, holds] of this.rulesFor(lane)) {
      const left = allowed.filter(holds);
      if (left.length === 0) continue;
      if (current && allowed.includes(current) && !holds(current)) objection = reason;
      allowed = left;
    }
    return { allowed, objection };
  }

  /** The node that would be least full with the lane. Ties go by zone, lane load, and then CPU and memory. */
  best(lane: LaneNeeds, allowed: readonly NodeLoad[]): NodeLoad {
    const zoneLanes = new Map<string | undefined, number>();
    for (const { beat, lanes } of this.nodes.values())
      zoneLanes.set(beat.zone, (zoneLanes.get(beat.zone) ?? 0) + lanes.size);
    const score = (node: NodeLoad) => [
      share(node, 1),
      lane.apartFrom.filter((id) => this.nodeOf({ id })?.beat.zone === node.beat.zone).length,
      zoneLanes.get(node.beat.zone) ?? 0,
      this.weightedLoad(node),
      Math.max(node.beat.cpu, node.beat.memory),
    ];
    const scored = allowed.map((node) => ({ node, score: score(node) }));
    return scored.reduce((best, next) => (isLower(next.score, best.score) ? next : best)).node;
  }

  balanceOnce(): boolean {
    const nodes = [...this.nodes.values()];
    const open = nodes.filter((node) => node.steady && !node.drained);
    const emptiest = Math.min(...open.map((node) => share(node, 1)));
    const overfull = nodes.filter((node) => share(node) > emptiest).sort((a, b) => share(b) - share(a));
    for (const from of overfull) {
      // A lane that is moving anyway is tried first, since that costs nothing more. Next is the one of most average
      // load.
      const fair = this.weightedLoad(from) / from.lanes.size;
      const cost = (lane: LaneNeeds) => (lane.holder === from.beat.id ? Math.abs(this.load(lane) - fair) : -1);
      for (const lane of [...from.lanes].sort((a, b) => cost(a) - cost(b) || b.id - a.id)) {
        const better = this.allowed(lane).allowed.filter((node) => share(node, 1) < share(from));
        if (better.length === 0) continue;
        this.move(lane, this.best(lane, better), from.beat.strained ? 'its node is strained' : 'to even out the lanes');
        return true;
      }
    }
    return false;
  }

  private weightedLoad(node: NodeLoad): number {
    let load = 0;
    for (const lane of node.lanes) load += this.load(lane);
    return load / node.weight;
  }
}

/** A node's lanes for each unit of its capacity, if it had `more` lanes. */
function share(node: NodeLoad, more = 0): number {
  return (node.lanes.size + more) / node.weight;
}

function isLower(one: readonly number[], other: readonly number[]): boolean {
  const at = one.findIndex((value, index) => value !== other[index]);
  return (one[at] ?? 0) < (other[at] ?? 0);
}
