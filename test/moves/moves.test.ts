import { range } from '../stories/kit';
import { receiptOf, reminderOf } from './context';
import { planOf } from './plan';
import { play } from './story';

const [FROM, SEEDS] = [Number(process.env.FROM ?? 0), Number(process.env.SEEDS ?? 24)];

/** The names that the states must have, once each. What has been discarded may be missing, and then so must be what it would have sent. */
function owedIn({ payments, context: { applied }, operator: { discarded, ruledOut } }) {
  const isOwed = (name, isRepeated) => {
    if (!discarded.has(name)) return true;
    // A repeat that was still on its way at the discard runs as a new command.
    return applied.includes(name) && (isRepeated || !ruledOut.has(name));
  };
  return payments
    .filter(({ name, isRepeated }) => isOwed(name, isRepeated))
    .flatMap(({ name, remindMs }) => [
      name,
      ...[receiptOf(name), ...(remindMs ? [reminderOf(name)] : [])].filter((sent) => isOwed(sent, false)),
    ]);
}

let interrupted = 0;

it.each(range(SEEDS).map((offset) => FROM + offset))('in story %i everything is applied once', async (seed) => {
  const plan = planOf(seed);
  const story = await play(plan);
  interrupted += story.interrupted;

  const { inspect } = story.world;
  const outcome = {
    applied: story.context.applied.toSorted(),
    parked: inspect.parked().map(({ chain, status, message, error }) => [chain, status, message.raw, error].join(' ')),
  };
  const told = JSON.stringify(plan);
  expect({ ...outcome, told }).toEqual({ applied: owedIn(story).toSorted(), parked: [], told });
});

it('some nodes have crashed in the middle of a command', () => {
  expect(interrupted).toBeGreaterThan(0);
});
