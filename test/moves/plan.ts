// What one seed does: a row of steps, each of which is the method of `Story` that its `kind` names.
import { Random } from '../model/random';
import { range } from '../stories/kit';
import { HOMES } from './context';

const STEPS = 10;
const STORES = ['built-in', 'own'];

export function planOf(seed) {
  const random = new Random(seed);
  const payment = () => ({ via: random.pick(['client', 'handler']), remindMs: random.pick([0, 0, 300, 20_000]) });
  const choices = {
    send: () => ({ payment: payment() }),
    fail: () => ({ payment: payment() }),
    crash: () => ({
      victim: random.pick(['home', 'home', 'home', 'sender', 'spare']),
      before: random.pick(['commit', 'send', 'acknowledge', 'unpark']),
      payment: payment(),
      fails: random.chance(0.3),
    }),
    restart: () => ({}),
    retry: () => ({}),
    redirect: () => ({ to: random.pick(['spare', 'relay']), payment: payment() }),
    discard: () => ({ isAll: random.chance(0.5), payment: random.chance(0.5) ? payment() : undefined }),
    repeat: () => ({}),
    reroute: () => ({ to: random.pick(HOMES) }),
    move: () => ({ to: random.chance(0.5) ? random.pick(HOMES) : undefined, store: random.pick(STORES) }),
    crowd: () => ({}),
    idle: () => ({}),
  };
  const kinds = [...Object.keys(choices), 'fail', 'crash', 'crash', 'redirect', 'repeat', 'move', 'move'];
  return {
    stores: {
      home: random.pick(STORES),
      spare: random.pick(STORES),
      sender: random.pick(['none', 'built-in']),
      relay: random.pick(['none', 'built-in']),
    },
    relaysTo: random.pick(['home', 'spare']),
    steps: range(STEPS).map(() => {
      const kind = random.pick(kinds);
      return { kind, ...choices[kind](), thenMs: random.pick([100, 2000, 7000]) };
    }),
  };
}
