import { range } from '../stories/kit';
import { EVENTS, planOf } from './plan';
import { publishUnderOneId } from './shared-id';
import { GATEWAY_CREDIT, Story } from './story';

const [FROM, SEEDS] = [Number(process.env.FROM ?? 0), Number(process.env.SEEDS ?? 16)];

/** The handlers from this one up to the first. */
const pathOf = (handlers, at) => (at === undefined ? [] : [at, ...pathOf(handlers, handlers[at].parent)]);

/** An aggregate sends nothing for a repeat, so what is discarded behind one of its sends stays discarded. */
function mayStayDiscarded({ handlers, brokenAt }, at) {
  const isBehindSend = pathOf(handlers, brokenAt).some((one) => (handlers[one].edge ?? 'forward') !== 'forward');
  return isBehindSend && pathOf(handlers, at).includes(brokenAt);
}

/**
 * How often each aggregate has counted the command, and all those together that a handler has had in Laneway's store. That leaves out
 * forwarded commands, whose possible copies the operator retries, and events, since a subscriber that does not plainly continue another is a new one.
 */
function countsOf({ plan: { handlers }, aggregates }) {
  const forwards = (at) => handlers.some(({ parent, edge }) => parent === at && edge === 'forward');
  const together = range(handlers.length)
    .filter((at) => !forwards(at) && !['forward', 'publish'].includes(handlers[at].edge))
    .map((at) => aggregates.filter((one) => one.at === at && one.kind === 'built-in'));
  return [...aggregates.map((one) => [one]), ...together].map((some) =>
    some.reduce((sum, { count }) => sum + count(), 0),
  );
}

const creditsOf = ({ handlers }, at) => range(handlers[at].credits).map((number) => `${at}.${number}`);

/** An event is owed every credit, but for those of the handler at which it has been discarded and of the handlers behind that. */
function owedToEvent({ plan, hasGateway }, type) {
  const { failure } = plan.events;
  const isReached = (at) => type !== failure?.type || !pathOf(plan.handlers, at).includes(failure.at);
  const credits = range(plan.handlers.length)
    .filter(isReached)
    .flatMap((at) => creditsOf(plan, at));
  return hasGateway && plan.gatewayCredits ? [...credits, GATEWAY_CREDIT] : credits;
}

const byEvent = (valueOf) => Object.fromEntries(EVENTS.map((type) => [type, valueOf(type)]));

let interrupted = 0;

it.each(range(SEEDS).map((offset) => FROM + offset))('in tree %i everything counts once', async (seed) => {
  const plan = planOf(seed);
  const story = new Story(plan);
  await story.play();
  interrupted += story.interrupted;

  const credited = story.world.inspect.state('shop', 'shop') ?? [];
  const isOwed = (at, credit) => credited.includes(credit) || !(story.discarded > 0 && mayStayDiscarded(plan, at));
  const owed = plan.handlers.flatMap((_, at) => creditsOf(plan, at).filter((credit) => isOwed(at, credit)));
  // It is owed only to a copy that has come by the gateway.
  if (credited.includes(GATEWAY_CREDIT)) owed.push(GATEWAY_CREDIT);
  const outcome = {
    credited: credited.toSorted(),
    doubled: countsOf(story).filter((count) => count > 1),
    parked: story.world.inspect.parked().map(({ error }) => error),
  };
  const told = JSON.stringify(plan);
  expect({ ...outcome, told }).toEqual({ credited: owed, doubled: [], parked: [], told });

  await publishUnderOneId(story);
  const { inspect } = story.world;
  expect({
    credited: byEvent((type) => inspect.state('shop', type)?.toSorted() ?? []),
    parked: inspect.parked().map(({ error }) => error),
    told,
  }).toEqual({ credited: byEvent((type) => owedToEvent(story, type)), parked: [], told });
});

it('some nodes have crashed in the middle of a command', () => {
  expect(interrupted).toBeGreaterThan(0);
});
