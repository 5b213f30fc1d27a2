import { Random } from '../model/random';
import { CALM } from '../model/weather';
import type { Action, Plan } from './plan';

/** How a seed runs in Lambda, where its routers and nodes sleep, wake and scale. */
export interface LambdaPlan {
  readonly sleepAfterSeconds: number;
  /** Every invocation that a function asks for is lost, so that only the schedule's ticks start anything. */
  readonly losesCalls: boolean;
  /** Its only faults are kills, so the time that any command waits is bounded. */
  readonly isGentle: boolean;
  /** Nodes in containers come and go too. */
  readonly hasContainers: boolean;
  /** The account's. */
  readonly concurrency: number;
  /** For how long commands keep coming for many keys. At first they are many, and the nodes say that they are short of CPU. */
  readonly surgeMs: number;
  /** So small a router is overloaded by that trickle. */
  readonly hasTinyRouters: boolean;
  /** How many steps of falling asleep, waking and scaling are met by a command, a kill or a deploy. */
  readonly provocations: number;
}

/** Seats go by the wall clock, and Lambda's clocks are synchronized. */
const NOT_IN_LAMBDA: readonly Action[] = ['skew'];
const NOT_GENTLE: readonly Action[] = ['freeze', 'partition', 'outage', 'ambush', 'delay', 'straggle', 'down', 'pause'];

/** Turns one seed in eleven into a run in Lambda. It draws from a generator of its own, so the other seeds stay as they are. */
export function inLambda(seed: number, plan: Plan): Plan {
  if (seed % 11 !== 0) return plan;
  const random = new Random(seed + 0.7e9);
  const isGentle = plan.mood !== 'rough' || random.chance(0.5);
  const lambda: LambdaPlan = {
    sleepAfterSeconds: random.pick([1, 1, 3, 6]),
    losesCalls: random.chance(0.35),
    isGentle,
    hasContainers: random.chance(0.15),
    concurrency: !isGentle && random.chance(0.2) ? 18 : 1000,
    surgeMs: random.pick([0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 13_000, 13_000, 13_000, 13_000, 100_000]),
    hasTinyRouters: random.chance(0.4),
    provocations: random.int(4, 10),
  };
  const left = [...NOT_IN_LAMBDA, ...(isGentle ? NOT_GENTLE : [])];
  return {
    ...plan,
    ...{
      lambda,
      gapsMs: [],
      floods: [],
      abandons: false,
      rolling: false,
      migrates: false,
      steady: false,
      gates: false,
    },
    // A node that sleeps gives up its keys, and a command that wakes it is not prompt.
    mood: plan.mood === 'still' ? 'graceful' : plan.mood,
    durationMs: Math.min(plan.durationMs, 6000),
    actions: plan.actions.filter((action) => !left.includes(action)),
    ...(isGentle && { weather: { ...CALM, ragged: plan.weather.ragged }, stallsOutbox: false }),
    ...(isGentle && { odds: { ...plan.odds, slow: 0, crash: 0 } }),
  };
}
