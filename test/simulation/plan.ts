import type { QueueOptions } from '../model/queue';
import { Random } from '../model/random';
import { CALM, type Weather } from '../model/weather';
import { inLambda, type LambdaPlan } from './lambda-plan';

/** Commands and the movable subscription go to these, which share one aggregate. */
export const WORKERS = ['a', 'b', 'c'];

/** Subscribes to the event for good, with an aggregate of its own. */
export const AUDIT = 'audit';

/** An existing queue, which gets the event and each Print. */
export const EXTERNAL = 'printer';
export const PRINT = 'Print';

/** The first gets each Relay, and one of them sends its Credit. See gates.ts. */
export const GATES = ['gate1', 'gate2', 'gate3', 'gate4'];
export const RELAY = 'Relay';
/** Some gates forward each Relay to this one too, which does nothing with it. */
export const SIDING = 'siding';

export const COMMANDS = ['Add', 'Transfer', 'Credit'];
export const EVENT = 'Added';

export const FAULTS = [
  'crash',
  'freeze',
  'partition',
  'outage',
  'skew',
  'ambush',
  'delay',
  'straggle',
  'down',
] as const;
export const CHANGES = ['join', 'leave', 'shift', 'move', 'pin', 'lanes', 'routes', 'drain', 'pause', 'mode'] as const;
export const REPAIRS = ['retry', 'discard', 'redirect'] as const;

export type Action = (typeof FAULTS)[number] | (typeof CHANGES)[number] | (typeof REPAIRS)[number];

/** What one seed tries. Each leaves most features out, since a few that meet often find more than all at once. */
export interface Plan {
  /** `still`: nothing but traffic. `graceful`: changes, but no fault. */
  readonly mood: 'still' | 'graceful' | 'rough';
  /** An endpoint loses its nodes early, gets none until its lanes are drained, and its commands are moved off it. */
  readonly abandons: boolean;
  /** Some nodes lack a handler, as old ones do in a rolling deploy. */
  readonly rolling: boolean;
  /** The nodes that start from some moment on have version 2 of the state. */
  readonly migrates: boolean;
  /** Of each stretch of traffic, changes and faults. */
  readonly durationMs: number;
  /** The long outages between such stretches. Together they are shorter than the 14 days that SQS keeps a message. */
  readonly gapsMs: readonly number[];
  /** Once the faults have ended, whatever is parked stays so for longer than ids are kept. */
  readonly neglects: boolean;
  /** How many commands each flood has for its one key. */
  readonly floods: readonly number[];
  readonly fanIns: number;
  /** One key gets a steady stream of commands. */
  readonly steady: boolean;
  readonly actions: readonly Action[];
  readonly actionEveryMs: number;
  readonly weather: Weather;
  readonly latencyMs: readonly [number, number];
  readonly queues: QueueOptions;
  readonly workers: readonly string[];
  readonly audit: boolean;
  readonly external: boolean;
  readonly gates: boolean;
  readonly store: 'built-in' | 'own' | 'none';
  readonly parallel: boolean;
  /** The entry queue's, under the event source mapping. The construct's is 30. */
  readonly visibilitySeconds: number;
  readonly unordered: boolean;
  readonly keys: readonly string[];
  readonly bursts: number;
  /** How many changes of the table are met by a stream of one key's messages. */
  readonly rushes: number;
  /** The share of messages that are slow, fail a few times, fail until fixed, crash their node, are large, pay many or are forwarded. */
  readonly odds: Readonly<Record<'slow' | 'flaky' | 'poison' | 'crash' | 'large' | 'fanOut' | 'forward', number>>;
  /** SNS alone goes down for seconds, just as a node first publishes an event. */
  readonly stallsOutbox: boolean;
  /** Handlers name their own waits, and `onExhausted` applies some of the commands that they cannot. */
  readonly compensates: boolean;
  /** Handlers set and cancel timers, and they and the client delay commands. */
  readonly timers: boolean;
  /** Routes name commands by a prefix, and moves name the prefix or the type under it. */
  readonly byPrefix: boolean;
  /** Handlers run inside a middleware. */
  readonly middleware: boolean;
  /** The client asks queries behind its commands. */
  readonly queries: boolean;
  /** The accounts' time to live. */
  readonly ttlMs?: number;
  /** An operator sets state, or also erases keys. */
  readonly edits?: 'set' | 'erase';
  readonly lambda?: LambdaPlan;
  readonly node: {
    readonly concurrency: number;
    readonly prefetch: number;
    readonly cacheBytes: number;
    readonly handlerTimeoutMs: number;
    readonly idWindowHours?: number;
  };
}

const HOUR_MS = 3_600_000;

/** Just past SQS's five minutes, then past an hour's window, a day's, and nearly as long as a queue keeps a message. */
const GAPS_MS = [0.1, 0.1, 3, 26, 4 * 24, 13 * 24].map((hours) => hours * HOUR_MS);

/** Ids reach the archive once 4,096 and the `idWindow` are in pages. */
export const ARCHIVE_FLOOD = 4500;

export const idWindowMsOf = ({ node }: Plan) => (node.idWindowHours ?? 24) * HOUR_MS;
export const deduplicationMsOf = ({ queues }: Plan) => queues.deduplicationMs ?? 300_000;

export const planFor = (seed: number): Plan => withEdits(seed, withReads(seed, inLambda(seed, drawPlan(seed))));

/** Accounts expire only where the checks can tell when they should, and where no timer or operator relies on them. */
function withReads(seed: number, plan: Plan): Plan {
  const queries = seed % 3 === 1 && plan.store !== 'none';
  const mayExpire = plan.store === 'built-in' && !plan.timers && !plan.gates && !plan.actions.includes('skew');
  return { ...plan, queries, ttlMs: queries && mayExpire && seed % 2 === 0 ? 2500 : undefined };
}

/** The ledger cannot follow a timer or a forward once an erasure has taken its stored command. */
function withEdits(seed: number, plan: Plan): Plan {
  if (seed % 7 !== 3 || plan.mood !== 'rough' || plan.store !== 'built-in' || plan.ttlMs) return plan;
  const isFollowed = !plan.timers && !plan.gates && plan.odds.forward === 0;
  return { ...plan, edits: isFollowed ? 'erase' : 'set' };
}

function drawPlan(seed: number): Plan {
  const random = new Random(-seed);
  const some = <T>(all: readonly T[], share: number) => all.filter(() => random.chance(share));
  const sometimes = (share: number, most: number) => (random.chance(share) ? random.between(most / 4, most) : 0);
  const mood = random.chance(0.8) ? 'rough' : random.chance(0.8) ? 'graceful' : 'still';
  const rough = mood === 'rough';
  const changes = mood === 'still' ? [] : [...some(CHANGES, 0.3), ...some(['move', 'move'] as const, 0.4)];
  const actions = rough ? [...changes, ...some(FAULTS, 0.4), ...some(REPAIRS, 0.5)] : changes;
  const weather = { ...CALM, ragged: sometimes(0.6, 0.6) };
  if (rough) {
    for (const name of ['throttle', 'lostReply', 'repeat', 'late', 'slow', 'entryFailure', 'falseEmpty'] as const) {
      weather[name] = sometimes(0.3, 0.08);
    }
    for (const name of ['mailLost', 'mailLate', 'mailTwice'] as const) weather[name] = sometimes(0.2, 0.3);
  }
  const abandons = rough && random.chance(0.05);
  // Long and busy runs cost several times as much as the others, so they are few.
  const isLong = rough && !abandons && random.chance(0.1);
  const isBusy = rough && random.chance(isLong ? 0.6 : 0.02);
  const isHuge = isBusy && random.chance(0.1);
  const gapsMs = isLong ? [...some(GAPS_MS.slice(0, -2), 0.1), random.pick(GAPS_MS)] : [];
  const floods = isBusy ? [isHuge ? ARCHIVE_FLOOD : random.int(200, 400), ...some([40], 0.5)] : [];
  return {
    mood,
    durationMs: (isLong ? random.int(5, 9) : random.int(6, 16)) * 1000,
    gapsMs: gapsMs.reduce((sum, ms) => sum + ms, 0) < 13.5 * 24 * HOUR_MS ? gapsMs : gapsMs.slice(-1),
    floods,
    fanIns: random.chance(isLong ? 0.6 : 0.03) ? 1 : 0,
    steady: mood === 'still' && random.chance(0.5),
    migrates: rough && random.chance(0.1),
    abandons,
    rolling: rough && random.chance(0.15),
    actions,
    actionEveryMs: random.pick([400, 1000, 2000]),
    weather,
    latencyMs: [1, isHuge ? 5 : random.pick([5, 20, 80])],
    queues: {
      deduplicationScope: random.pick(['queue', 'messageGroup']),
      deduplicationMs: rough && random.chance(0.3) ? 2000 : undefined,
    },
    workers: WORKERS.slice(0, random.chance(0.3) ? 3 : 2),
    audit: random.chance(0.2),
    external: random.chance(0.1),
    gates: rough && seed % 8 === 1,
    store: random.pick(['built-in', 'built-in', 'built-in', 'own', isBusy ? 'own' : 'none']),
    parallel: random.chance(0.3),
    visibilitySeconds: rough ? random.pick([3, 3, 3, 30]) : 30,
    unordered: random.chance(0.05),
    keys: Array.from({ length: random.pick(isBusy ? [1, 2] : [1, 2, 3, 5, 10]) }, () => `k${random.int(0, 999)}`),
    bursts: isLong ? random.int(4, 8) : random.int(5, 16),
    rushes: random.int(0, 3),
    odds: {
      slow: sometimes(0.5, 0.15),
      flaky: rough ? sometimes(0.3, 0.15) : 0,
      poison: rough && !isHuge ? sometimes(0.5, 0.1) : 0,
      crash: rough ? sometimes(0.02, 0.04) : 0,
      large: sometimes(0.05, 0.1),
      fanOut: sometimes(0.1, 0.5),
      // A forward to an endpoint that a deploy has removed is rightly parked, which a run with no fault rules out.
      forward: sometimes(0.15, rough || !actions.includes('routes') ? 0.4 : 0),
    },
    node: {
      concurrency: mood === 'still' ? 64 : random.pick([1, 4, 64]),
      prefetch: mood === 'still' ? 256 : random.pick([1, 16, 256]),
      handlerTimeoutMs: rough && random.chance(0.15) ? 1500 : 30_000,
      cacheBytes: rough && random.chance(0.2) ? 6600 : 3_000_000,
      idWindowHours: isLong && random.chance(0.4) ? 1 : undefined,
    },
    stallsOutbox: rough && random.chance(0.05),
    queries: false,
    timers: seed % 5 === 2,
    byPrefix: seed % 11 === 5,
    middleware: seed % 11 === 6,
    // A timer's checks allow for no such wait, and what runs in Lambda cannot be frozen.
    neglects: rough && seed % 5 === 4 && seed % 11 !== 0,
    compensates: rough && seed % 3 === 0,
  };
}

export function firstSeeds(count: number, fits: (plan: Plan) => unknown): number[] {
  const seeds: number[] = [];
  for (let seed = 1; seeds.length < count; seed++) if (fits(planFor(seed))) seeds.push(seed);
  return seeds;
}
