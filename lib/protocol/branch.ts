// One command can lead to the same message more than once, and each of those counts: an event goes to several subscribers, or a handler
// forwards to several endpoints, and each then sends the same. A message's branch says which way it has come, and which other ways
// there were. A deploy between two copies can rename, add or remove ways, so a different branch does not make a different message.
// Only a branch that names the other as one beside it does.
//
// As text, a branch has a leg for each message in a chain of sends, the message's own last, and a dot between two legs. A leg has a
// step for each choice on the way to the handler. A step is its kind, a hash of the name that was chosen, and shorter hashes of the others.
import { digest } from './json';

const KINDS = { published: '@', direct: ':', fork: '+', handler: '=' } as const;
const NAME_LENGTH = 5;
/** If two of these agree by chance, it takes a deploy between two copies to do any harm. */
const OTHER_LENGTH = 3;
/** Stands for the others where they are not known, or have no room. Any other name then counts as one of them. */
const ANY_OTHER = '-';
const STEP = /([@:+=])([\w-]{5})([\w-]*)/g;
export const BRANCH_PATTERN = '[@:+=][\\w@:+=.-]*';

/** A chain of sends need not end, so a branch keeps only this many legs before the message's own. */
const MOST_LEGS = 8;
/** Beyond this the oldest steps give up their others. That of an event with the most subscribers fits. */
const MOST_LENGTH = 256;

interface Step {
  readonly kind: string;
  readonly name: string;
  readonly others: string;
}

const hashOf = (name: string, length: number) => digest(name).slice(0, length);

/** The names that were not chosen, as a step has them. */
export const othersAmong = (names: readonly string[]): string =>
  names.map((name) => hashOf(name, OTHER_LENGTH)).join('');

/** `isDirect` says that the event was sent straight to the entry queue, so that other rules would make a command of it. */
export function subscriptionStep(name: string, isDirect: boolean, others = ANY_OTHER): string {
  return (isDirect ? KINDS.direct : KINDS.published) + hashOf(name, NAME_LENGTH) + others;
}

/** The step that takes a command to `to`, where `all` has a digest, or its start, of each endpoint that it is forwarded to. */
export function forkStep(all: readonly string[], to: string): string {
  const name = hashOf(to, NAME_LENGTH);
  const others = [...new Set(all)].filter((hash) => !hash.startsWith(name)).sort();
  return others.length > 0 ? KINDS.fork + name + others.map((hash) => hash.slice(0, OTHER_LENGTH)).join('') : '';
}

/** The steps of a command's forks, and the endpoint where they have ended. Two forks that meet at one endpoint bring it two copies. */
export function forwardedSteps(forks = '', endpoint?: string): string {
  const name = forks && endpoint && hashOf(endpoint, NAME_LENGTH);
  return !name || stepsOf(forks).at(-1)?.name === name ? forks : forks + KINDS.handler + name;
}

/** The branch of what a handler sends, given its own message's. `dropped` stands for a leg that no longer fits. */
export function branchOfSend(handled: string): { branch: string; dropped?: string } {
  if (!handled) return { branch: '' };
  const legs = handled.split('.');
  const kept = `${legs.slice(-MOST_LEGS).join('.')}.`.replace(/^\.+/, '');
  let excess = kept.length - MOST_LENGTH;
  const branch = kept.replace(STEP, (step, kind: string, name: string, others: string) => {
    if (excess <= 0 || !others) return step;
    excess -= others.length - ANY_OTHER.length;
    return kind + name + ANY_OTHER;
  });
  return { branch, dropped: legs.slice(0, -MOST_LEGS).map(stepsOf).map(endsOf).join('.') || undefined };
}

export const lastLegs = (branch: string, count: number): string =>
  branch.split('.').slice(-count).join('.').replace(/^\.+/, '');

/** Whether two branches have made the same choices, whatever else there was to choose. */
export const isSameWay = (one: string, other: string): boolean => one === other || namesIn(one) === namesIn(other);

/** Whether messages with one stem that have come by these branches both count. */
export function areSiblings(one: string, other: string): boolean {
  return pairLegs(one, other).some((legs) => haveParted(...legs));
}

/** How many of their choices two branches share. */
export function likeness(one: string, other: string): number {
  const shared = pairLegs(one, other).flatMap(([mine, theirs]) =>
    mine.filter((step) => theirs.some(({ name }) => name === step.name)),
  );
  return shared.length;
}

/** Whether `branch` had a way beside it, where `later` goes another, that neither `later` knows of nor any of those `taken` has gone. */
export function hasWayLeft(branch: string, later: string, taken: readonly string[] = []): boolean {
  return pairLegs(branch, later).some(([mine, theirs], at) => {
    const gone = taken.flatMap((one) => legsOf(one)[at] ?? []);
    const known = [...theirs.flatMap(othersOf), ...[...theirs, ...gone].map(({ name }) => name.slice(0, OTHER_LENGTH))];
    const changed = mine.filter((step) => !theirs.some(({ name }) => name === step.name));
    return changed.flatMap(othersOf).some((other) => !known.includes(other));
  });
}

const legsOf = (branch: string) => branch.split('.').reverse().map(stepsOf);
const othersOf = ({ others }: Step): string[] => others.match(/.../g) ?? [];

const namesIn = (branch: string) => branch.replace(STEP, '$1$2');

const stepsOf = (leg: string): Step[] =>
  [...leg.matchAll(STEP)].map(([, kind = '', name = '', others = '']) => ({ kind, name, others }));

/** Messages with one stem are equally far down their chains, so legs correspond from the end. */
function pairLegs(one: string, other: string): [Step[], Step[]][] {
  const [mine, theirs] = [legsOf(one), legsOf(other)];
  const length = Math.max(mine.length, theirs.length);
  return Array.from({ length }, (_, at) => [mine[at] ?? [], theirs[at] ?? []]);
}

function haveParted(mine: readonly Step[], theirs: readonly Step[]): boolean {
  // A client may give one id to what it sends and to what it publishes.
  if (isPublished(mine) !== isPublished(theirs)) return true;
  const parting = mine.findIndex(({ name }, at) => name !== theirs[at]?.name);
  if (parting < 0) return false;
  // Forks that meet have brought one handler two copies. Subscriptions that meet have not.
  const haveMet = mine.at(-1)?.name === theirs.at(-1)?.name;
  const counts = (step: Step) => isSubscription(step) || (step.kind === KINDS.fork && !haveMet);
  // A deploy may have added or removed a step before the one at which they part.
  const ownSteps = (steps: readonly Step[], others: readonly Step[]) =>
    steps.slice(parting).filter((step, at) => counts(step) && (at === 0 || !others.some((one) => isSame(one, step))));
  return ownSteps(mine, theirs).some((one) => ownSteps(theirs, mine).some((other) => areBeside(one, other)));
}

/** What a leg has in common with its copies, and not with its siblings: its subscription, and where its forks have ended. */
const endsOf = (steps: readonly Step[]) =>
  steps
    .filter((step, at) => isSubscription(step) || at === steps.length - 1)
    .map((step) => (isSubscription(step) ? step.kind : KINDS.handler) + step.name)
    .join('');

const isSame = (one: Step, other: Step) => one.kind === other.kind && one.name === other.name;
const isSubscription = ({ kind }: Step) => kind === KINDS.published || kind === KINDS.direct;
const isPublished = ([first]: readonly Step[]) => first?.kind === KINDS.published;

const areBeside = (one: Step, other: Step) => one.name !== other.name && (lists(one, other) || lists(other, one));

function lists(step: Step, { kind, name }: Step): boolean {
  return step.others === ANY_OTHER ? step.kind === kind : othersOf(step).includes(name.slice(0, OTHER_LENGTH));
}
