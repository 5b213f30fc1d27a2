import type { Mutation } from './mutations';
import type { Plan } from './plan';

const gentle = ({ lambda }: Plan) => lambda?.isGentle === true && !lambda.hasContainers;
const losesCalls = (plan: Plan) => gentle(plan) && plan.lambda!.losesCalls;

/** The rules of sleeping and waking. Each is needed for a command to wait no longer than a tick. */
export const SLEEP: readonly Mutation[] = [
  {
    rule: 'a forwarder wakes the endpoint that it sends to',
    overrides: [['Waker.wake', 'async () => {}']],
    breaks: ['progress'],
    focus: gentle,
  },
  {
    rule: 'a request to wake is stored before anyone is invoked',
    overrides: [['Waker.store', 'async () => {}']],
    breaks: ['progress'],
    focus: losesCalls,
    rare: true,
  },
  {
    rule: "a node's tick reads the request to wake, and does not wait for the leader",
    overrides: [['hasWakeUp', 'async () => false']],
    breaks: ['progress'],
    focus: losesCalls,
    rare: true,
  },
  {
    rule: 'an endpoint whose lanes must drain is awake',
    overrides: [
      [
        'planRest',
        '(plan, rest, state, ...more) => plan(rest, /drain/.test(state.reason) ? { ...state, reason: undefined } : state, ...more)',
      ],
    ],
    breaks: ['progress', 'stickiness'],
    focus: (plan) => gentle(plan) && plan.actions.includes('move'),
    rare: true,
  },
  {
    rule: 'an endpoint with no work falls asleep',
    overrides: [['LastLook.received', '() => {}']],
    breaks: ['progress'],
    focus: gentle,
    rare: true,
  },
];
