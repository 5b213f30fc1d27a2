// One command can lead to the same message more than once, and each of those counts: an event goes to several subscribers, or a handler
// forwards to several endpoints, and each then sends the same. A message's branch says which way it has come, and which other ways
// there were. A deploy between two copies can rename, add or remove ways, so a different branch does not make a different message.
// Only a branch that names the other as one beside it does: see siblings.ts.
//
// As text, a branch has a leg for each message in a chain of sends, the message's own last, and a dot between two legs. A leg has a
// step for its subscription and for each forward. A step is its kind, a hash of the name that was chosen, and shorter hashes of the others.
import { digest } from './json';

const KINDS = { published: '@', direct: ':', forward: '+' } as const;
const NAME_LENGTH = 5;
/** If two of these agree by chance, it takes a deploy between two copies to do any harm. */
const OTHER_LENGTH = 3;
/** Stands for the others where they are not known, or have no room. Any other name then counts as one of them. */
export const ANY_OTHER = '-';
/** Begins the hash of another name that the step's own endpoint has had before. That alone makes no sibling. */
const FORMERLY_OWN = '=';
const STEP = /([@:+])([\w-]{5})([\w=-]*)/g;
export const CHOICES_PATTERN = '[@:+][\\w@:+.-]*';

/** A chain of sends need not end, so a branch keeps only this many legs before the message's own. */
const MOST_LEGS = 8;
/** Beyond this the oldest steps give up their others. That of an event with the most subscribers fits. */
const MOST_LENGTH = 256;

export interface Step {
  readonly kind: string;
  readonly name: string;
  readonly others: string;
}

const hashOf = (name: string, length: number) => digest(name).slice(0, length);

/** The names that were not chosen, as a step has them. */
export function othersAmong(names: readonly string[], wasOwn: (name: string) => boolean = () => false): string {
  return names.map((name) => (wasOwn(name) ? formerlyOwn(digest(name)) : hashOf(name, OTHER_LENGTH))).join('');
}

export const formerlyOwn = (hash: string) => FORMERLY_OWN + hash.slice(1, OTHER_LENGTH);

/** `isDirect` says that the event was sent straight to the entry queue, so that other rules would make a command of it. */
export function subscriptionStep(name: string, isDirect: boolean, others = ANY_OTHER): string {
  return (isDirect ? KINDS.direct : KINDS.published) + hashOf(name, NAME_LENGTH) + others;
}

/** The step that takes a command to `to`, where `all` has a digest, or its start, of each endpoint that it is forwarded to. */
export function forwardStep(all: readonly string[], to: string): string {
  const name = hashOf(to, NAME_LENGTH);
  const others = [...new Set(all)].filter((hash) => !hash.startsWith(name)).sort();
  return KINDS.forward + name + others.map((hash) => hash.slice(0, OTHER_LENGTH)).join('');
}

/** The steps by which a command first came to this endpoint, if it came there by a forward. */
export function hopsUpTo(hops: string, endpoint: string): string | undefined {
  const step = [...hops.matchAll(STEP)].find(([, , name]) => name === hashOf(endpoint, NAME_LENGTH));
  return step && hops.slice(0, step.index + step[0].length);
}

export function countHopsTo(hops: string, endpoint: string): number {
  if (!hops) return 0;
  const sought = hashOf(endpoint, NAME_LENGTH);
  return stepsOf(hops).filter(({ name }) => name === sought).length;
}

/** Whether any of a command's forwards has gone to several endpoints. */
export const hasForked = (hops = ''): boolean => hops !== '' && stepsOf(hops).some(({ others }) => others);

/** The branch of what a handler sends, given its own message's. `dropped` stands for a leg that no longer fits, and `dropsFork` says that it had one. */
export function branchOfSend(handled: string): { branch: string; dropped?: string; dropsFork?: boolean } {
  if (!handled) return { branch: '' };
  const legs = handled.split('.');
  const kept = `${legs.slice(-MOST_LEGS).join('.')}.`.replace(/^\.+/, '');
  let excess = kept.length - MOST_LENGTH;
  const branch = kept.replace(STEP, (step, kind: string, name: string, others: string) => {
    if (excess <= 0 || !others) return step;
    excess -= others.length - ANY_OTHER.length;
    return kind + name + ANY_OTHER;
  });
  const gone = legs.slice(0, -MOST_LEGS).map(stepsOf).map(choicesAmong);
  return {
    branch,
    dropped: gone.map(endsOf).join('.') || undefined,
    dropsFork: gone.some((steps) => !steps.every(isSubscription)),
  };
}

/**
 * As much of a branch as tells a message from its siblings. This goes into its id, which users take for an idempotency key, so it
 * has nothing that changes with another subscriber, or with a forward that has not forked.
 */
export function choicesOf(branch: string): string {
  const legs = branch.split('.').map((leg) =>
    choicesAmong(stepsOf(leg))
      .map(({ kind, name }) => kind + name)
      .join(''),
  );
  return legs.join('.').replace(/^\.+/, '');
}

/** The branch of a message that has lost all but its id, as when a client has sent it again. */
export const branchWith = (choices: string): string => choices && choices.replace(STEP, `$1$2${ANY_OTHER}`);

function choicesAmong(steps: readonly Step[]): readonly Step[] {
  return steps.some((step) => !isSubscription(step) && step.others) ? steps : steps.filter(isSubscription);
}

/** The fields of a message that has come by this branch. */
export function splitBranch(whole: string): { branch?: string; alongside?: string } {
  const ownLeg = whole.lastIndexOf('.') + 1;
  const [subscription] = stepsOf(whole.slice(ownLeg));
  return { branch: whole.slice(0, ownLeg) || undefined, alongside: subscription?.others };
}

export const lastLegs = (branch: string, count: number): string =>
  branch.split('.').slice(-count).join('.').replace(/^\.+/, '');

export const stepsOf = (leg: string): Step[] =>
  [...leg.matchAll(STEP)].map(([, kind = '', name = '', others = '']) => ({ kind, name, others }));

export const othersOf = ({ others }: Step): string[] => others.match(/.../g) ?? [];

export const namesIn = (branch: string) => branch.replace(STEP, '$1$2');

/** What a leg has in common with its copies, and not with its siblings: its subscription, and where its forwards have ended. */
export const endsOf = (steps: readonly Step[]) =>
  steps
    .filter((step, at) => isSubscription(step) || at === steps.length - 1)
    .map((step) => step.kind + step.name)
    .join('');

export const isSubscription = ({ kind }: Step) => kind === KINDS.published || kind === KINDS.direct;

export const isPublished = ([first]: readonly Step[]) => first?.kind === KINDS.published;

/** Whether a step has another's name beside its own. */
export function lists(step: Step, other: Step): boolean {
  return step.others === ANY_OTHER ? step.kind === other.kind : othersOf(step).includes(shortNameOf(other));
}

/** Or has it as one that its own endpoint has handed on. */
export const hadName = (step: Step, { name }: Step) => othersOf(step).includes(formerlyOwn(name));

export const shortNameOf = ({ name }: Step): string => name.slice(0, OTHER_LENGTH);
