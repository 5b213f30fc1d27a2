// What needs attention, decided from the overview alone.
import type { EndpointStatus, HeldBack, LiveNode, Overview } from '../../../admin';
import { contextWarnings, HELD_BACK_BECAUSE } from '../../../admin/words';
import { shorten } from '../../../text/lines';
import { clockTime, counted, number } from '../../../text/numbers';

/** A node that has held a message for this long is not keeping up. */
const BEHIND_MS = 30_000;
const NAMES_SHOWN = 4;
/** A longer error would push the advice that follows it out of sight. */
const ERROR_SHOWN = 160;

export interface Concern {
  readonly tone: 'bad' | 'warning' | 'info';
  readonly what: string;
  readonly advice: string;
  /** Where the console can help, the way there. */
  readonly step?:
    | { readonly kind: 'link'; readonly label: string; readonly href: string }
    | { readonly kind: 'resume'; readonly endpoint: string };
}

const TO_FAILURES = { kind: 'link', label: 'See failures', href: '/failures' } as const;

/** The worst first. */
export function concernsOf(overview: Overview): Concern[] {
  const all: Concern[] = [
    ...leaderConcerns(overview),
    ...overview.endpoints.flatMap(endpointConcerns),
    ...parkedConcerns(overview),
    ...overview.heldBack.map(heldBackConcern),
    ...nodeConcerns(overview),
    ...contextWarnings(overview).map((what): Concern => ({ tone: 'warning', what, advice: '' })),
  ];
  return (['bad', 'warning', 'info'] as const).flatMap((tone) => all.filter((concern) => concern.tone === tone));
}

function leaderConcerns({ leader, mode, waking }: Overview): Concern[] {
  if (leader || (mode === 'asleep' && !waking)) return [];
  if (mode === 'asleep')
    return [
      { tone: 'info', what: 'The context is waking.', advice: "If that takes over a minute, read the routers' log." },
    ];
  const advice = "Nothing is placed, and the nodes below may be gone. Start a router, or read the routers' log.";
  return [{ tone: 'bad', what: 'No router leads.', advice }];
}

function endpointConcerns(status: EndpointStatus): Concern[] {
  const { name, paused, removed, state, wakeAt, nodes, unownedLanes, backlog } = status;
  const queued = `${counted(backlog, 'message')} in its lanes`;
  if (paused) {
    const advice = 'SQS keeps its commands for 14 days. Resume it once the cause is fixed.';
    return [
      { tone: 'warning', what: `${name} is paused, with ${queued}.`, advice, step: { kind: 'resume', endpoint: name } },
    ];
  }
  if (wakeAt !== undefined) {
    const advice = `It tries again at ${clockTime(wakeAt)}. Fix what its handlers depend on.`;
    return [{ tone: 'bad', what: `${name} sleeps through an outage.`, advice, step: TO_FAILURES }];
  }
  if (state !== 'awake' || removed) return [];
  if (nodes === 0) {
    // An endpoint that nothing is sent to, such as the destination of a move to come, can do without.
    if (backlog === 0) return [];
    return [
      {
        tone: 'bad',
        what: `${name} has no node, and ${queued}.`,
        advice: 'Start a node, or read why it stopped in its log.',
      },
    ];
  }
  if (unownedLanes === 0) return [];
  const advice = "They get an owner within seconds. If not, the leader's decisions say why.";
  return [{ tone: 'warning', what: `${name} has ${counted(unownedLanes, 'lane')} with no owner.`, advice }];
}

function parkedConcerns({ parked: { count, more } }: Overview): Concern[] {
  if (count === 0) return [];
  const what = `${more ? `${number(count)} or more messages` : counted(count, 'message')} ${count === 1 ? 'is' : 'are'} parked.`;
  const advice = "A failure holds its key's later commands. Fix the cause, then retry or discard it.";
  return [{ tone: 'bad', what, advice, step: TO_FAILURES }];
}

function heldBackConcern({ endpoint, type, keys, reason, error }: HeldBack): Concern {
  const what = `${endpoint} holds back ${counted(keys, 'key')}${type ? ` with ${type}` : ''}, because ${HELD_BACK_BECAUSE[reason]}.`;
  const advice = `${error ? `${shorten(error, ERROR_SHOWN)}. ` : ''}They go on by themselves once the cause is gone.`;
  return { tone: reason === 'outage' ? 'bad' : 'warning', what, advice, step: TO_FAILURES };
}

/** One concern for each kind of trouble, however many nodes have it. */
function nodeConcerns({ nodes, heldBack }: Overview): Concern[] {
  // Keys that are held back grow old too, and they have a concern of their own.
  const isBehind = (node: LiveNode) =>
    node.oldestMs > BEHIND_MS && !heldBack.some(({ endpoint }) => endpoint === node.endpoint);
  const has = (prefix: string) => (node: LiveNode) => node.conditions.some((one) => one.startsWith(prefix));
  const troubles = [
    ['bad', 'Stalled', has('stalled'), 'The list of nodes says why. Drain or restart it.'],
    [
      'warning',
      'Short of CPU, memory or handler slots',
      has('strained'),
      'Add nodes, or pin a hot key to a node of its own.',
    ],
    ['warning', `Over ${BEHIND_MS / 1000} s behind`, isBehind, 'Look for a slow handler or a hot key.'],
    ['info', 'Drained', (node: LiveNode) => node.drained, 'Stop it once it has no lanes, or undrain it.'],
  ] as const;
  return troubles.flatMap(([tone, trouble, test, advice]) => {
    const names = nodes.filter(test).map(({ name }) => name);
    const more = names.length > NAMES_SHOWN ? ` and ${names.length - NAMES_SHOWN} more` : '';
    return names.length > 0
      ? { tone, what: `${trouble}: ${names.slice(0, NAMES_SHOWN).join(', ')}${more}.`, advice }
      : [];
  });
}
