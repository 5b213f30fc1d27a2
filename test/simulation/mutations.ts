import { runSeeds, withProgram, type Override } from './bundle';
import { EDITS } from './edit-mutations';
import { SLEEP } from './lambda-mutations';
import { PACKS } from './pack-mutations';
import { ARCHIVE_FLOOD, firstSeeds, idWindowMsOf, type Action, type Plan } from './plan';
import { READS } from './read-mutations';
import type { Promised, Violation } from './violation';

/** A safety rule, and the overrides that take it out of the production code. */
export interface Mutation {
  readonly rule: string;
  readonly overrides: readonly Override[];
  /** What its removal should break. */
  readonly breaks: readonly Promised[];
  /** Picks the seeds that can meet it. A plan depends on its seed alone, so this outlasts changes to the code. */
  readonly focus: (plan: Plan) => boolean;
  /** Passes over the failures whose detail does not match. */
  readonly sought?: RegExp;
  /** Is tried before the others, since it has caught this before. Once the code has changed, it may no longer. */
  readonly firstSeed?: number;
  /** It takes too many seeds to be part of `npm test`. */
  readonly rare?: true;
}

const has = (plan: Plan, ...actions: Action[]) => actions.every((action) => plan.actions.includes(action));
const busy = (plan: Plan) => plan.actionEveryMs <= 1000;
const staleRouters = (plan: Plan) => has(plan, 'move') && busy(plan) && plan.parallel && plan.rushes > 1;
const freezes = (plan: Plan) => has(plan, 'freeze') && plan.durationMs > 12_000 && plan.keys.length < 5;

const FENCE: readonly Mutation[] = [
  {
    rule: 'a marker goes to the old lane',
    overrides: [['Dispatch.sendMarker', 'async () => {}']],
    breaks: ['stickiness', 'progress', 'order', 'one writer'],
    focus: (plan) => has(plan, 'move') && plan.mood === 'graceful',
  },
  {
    rule: 'a router confirms its generation before it deletes',
    overrides: [['Forwarder.isStillCurrent', '() => true']],
    breaks: ['nothing is lost', 'order'],
    focus: staleRouters,
    firstSeed: 684,
  },
  {
    rule: 'a copy behind a marker is dropped',
    overrides: [['KeyFence.isBehindMarker', 'async () => false']],
    breaks: ['order', 'one writer', 'stickiness', 'exact state'],
    focus: staleRouters,
    firstSeed: 1262,
  },
  {
    rule: 'the deduplication id has the generation',
    overrides: [
      [
        'deduplicationIdOf',
        "(id, group, stamp, what) => id(group, what[0] === 'marker' ? stamp : { ...stamp, generation: 0 }, what)",
      ],
    ],
    breaks: ['nothing is lost'],
    focus: staleRouters,
    rare: true,
  },
  {
    rule: 'the new lane waits for the release',
    overrides: [['KeyFence.awaitRelease', '(wait, [lane], generation) => wait([lane, -1], generation)']],
    breaks: ['order', 'one writer', 'stickiness'],
    focus: (plan) => has(plan, 'move') && plan.odds.slow > 0,
  },
];

const SAFETY: readonly Mutation[] = [
  {
    rule: 'a router deletes only what a lane has acknowledged',
    overrides: [
      ['Forwarder.forward', '(forward, group, messages) => forward(group, messages).then(() => messages.length)'],
    ],
    breaks: ['nothing is lost'],
    focus: (plan) => has(plan, 'partition') && plan.parallel,
  },
  {
    rule: 'each entry of a batch is checked',
    overrides: [
      [
        'Batcher.flush',
        'function (flush) { const { call } = this; this.call = (all) => call(all).then(() => []); flush(); this.call = call; }',
      ],
    ],
    breaks: ['nothing is lost', 'order'],
    focus: (plan) => plan.weather.entryFailure > 0,
  },
  {
    rule: 'a node works only while its lease holds',
    overrides: [['TableView.isFresh', 'function () { return this.version > 0; }']],
    breaks: ['one writer', 'order'],
    focus: freezes,
  },
  {
    rule: "a silent node's lease runs out before its lane has a new owner",
    overrides: [['cooledDown', '() => true']],
    breaks: ['one writer'],
    focus: (plan) => plan.weather.mailLost > 0.15 && plan.odds.slow > 0 && has(plan, 'join'),
    rare: true,
  },
  {
    rule: 'the wall clock can end a lease too',
    overrides: [['leaseHolds', '(holds, start, now, ms) => holds({ ...start, wall: now.wall }, now, ms)']],
    breaks: ['one writer'],
    focus: freezes,
    rare: true,
  },
  {
    rule: 'a contender waits out the lease',
    overrides: [['leaseLengthMs', '() => 0']],
    breaks: ['one leader'],
    focus: () => true,
  },
  {
    rule: 'a write of the table is conditional',
    // The store refuses a write of the table with no condition, so this one writes over whatever it finds.
    overrides: [
      ['writeTable', 'async (write, ports, table) => write(ports, table, (await readTable(ports))?.rev ?? null)'],
    ],
    breaks: ['one leader'],
    focus: (plan) => plan.weather.late > 0 && busy(plan),
    sought: /the table/,
  },
  {
    rule: 'a commit is conditional on the version',
    overrides: [['writeState', '(write, ...rest) => write(...rest.slice(0, -1))']],
    breaks: ['exact state'],
    focus: (plan) => plan.store === 'built-in' && plan.mood === 'rough',
  },
  {
    rule: 'a repeated command id is skipped',
    overrides: [['UnitOfWork.sightingsOf', '() => []']],
    breaks: ['exact state'],
    focus: (plan) => plan.store !== 'none' && plan.queues.deduplicationMs !== undefined,
  },
  {
    rule: 'each endpoint has its own sequence mark',
    overrides: [['streamOf', '(_, { source }) => source']],
    breaks: ['nothing is lost', 'order'],
    focus: (plan) => plan.store !== 'none' && plan.odds.slow > 0,
  },
  {
    rule: 'the outbox is sent again on the duplicate path',
    overrides: [['EarlierOutboxes.resendOutbox', 'async () => {}']],
    breaks: ['nothing is lost', 'exact state'],
    focus: (plan) => plan.store === 'own' && plan.weather.lostReply > 0,
  },
  {
    rule: "a run's deduplication id covers every sequence",
    overrides: [['deduplicationIdOf', '(id, group, stamp, [first]) => id(group, stamp, [first])']],
    breaks: ['nothing is lost'],
    focus: (plan) => has(plan, 'ambush') && busy(plan) && plan.weather.ragged > 0,
    rare: true,
  },
  {
    rule: 'a parked message holds its key',
    overrides: [['isHeld', '(isHeld, arrival, _last, predecessors) => isHeld(arrival, undefined, predecessors)']],
    breaks: ['order', 'nothing is lost'],
    focus: (plan) => plan.odds.poison > 0,
  },
  {
    rule: 'a hold follows a moved type',
    overrides: [['waitsForPredecessor', '() => false']],
    breaks: ['order'],
    focus: (plan) => plan.odds.poison > 0 && has(plan, 'move'),
  },
  {
    rule: 'messages in hand are renewed',
    overrides: [['HeldMessages.renew', 'async () => {}']],
    breaks: ['stickiness', 'one writer', 'isolation', 'progress'],
    focus: (plan) => plan.odds.slow > 0.1 && plan.mood === 'graceful' && has(plan, 'join'),
    rare: true,
  },
];

const isLong = (plan: Plan) => plan.gapsMs.length > 0 && plan.floods.length > 0;
const discards = (plan: Plan) => has(plan, 'discard') && plan.store !== 'none';

const IDS: readonly Mutation[] = [
  {
    rule: 'more than the last 128 ids are remembered',
    overrides: [
      ['nextPage', '() => undefined'],
      [
        'withApplied',
        '(apply, ...all) => { const book = apply(...all); return { ...book, ids: book.ids.slice(-128 * 11) }; }',
      ],
    ],
    breaks: ['exact state'],
    // The first release had this fault, so the seeds get no help in finding it.
    focus: () => true,
    sought: /the Credit .* is applied twice/,
    rare: true,
  },
  {
    rule: 'ids are looked up in pages',
    overrides: [['IdHistory.find', '(find, book, ...rest) => find({ ...book, idLog: undefined }, ...rest)']],
    breaks: ['exact state', 'true answers'],
    focus: isLong,
  },
  {
    rule: 'ids are looked up in the archive',
    overrides: [
      [
        'IdPages.cached',
        '(cached, name, end) => (name.bucket ? { end, pages: [], isCutOff: true } : cached(name, end))',
      ],
    ],
    breaks: ['exact state', 'true answers'],
    focus: (plan) => isLong(plan) && plan.floods.includes(ARCHIVE_FLOOD),
    rare: true,
  },
  {
    rule: 'the search for what a handler sent reaches back to its cause',
    overrides: [['reachOf', '(reachOf, { sentAt }, window) => reachOf({ id: "", sentAt }, window)']],
    breaks: ['exact state'],
    focus: (plan) => isLong(plan) && plan.fanIns > 0 && plan.gapsMs.some((ms) => ms > idWindowMsOf(plan)),
    rare: true,
  },
  {
    rule: 'the time that a command is parked before it has sent anything does not make its sends late',
    overrides: [
      [
        'withParkedTime',
        '(excuse, message, record, now) => (record.wasPossibleCopy ? excuse(message, record, now) : message)',
      ],
    ],
    breaks: ['isolation'],
    focus: (plan) => plan.neglects && plan.odds.poison > 0 && plan.store !== 'none',
    rare: true,
  },
  {
    rule: 'a page is stored before the commit that drops its ids',
    overrides: [
      [
        'IdHistory.write',
        'async function (write, ...page) { this.owner.ports.clock.after(1000, () => write(...page).catch(() => {})); }',
      ],
    ],
    breaks: ['exact state', 'true answers'],
    focus: isLong,
    rare: true,
  },
  {
    rule: 'the id of a forwarded command is remembered',
    overrides: [
      [
        'UnitOfWork.sightingsOf',
        '(find, arrival) => find(arrival).filter(({ remembered }) => remembered.ending !== "forwarded")',
      ],
    ],
    breaks: ['exact state'],
    focus: (plan) =>
      plan.odds.forward > 0.2 &&
      plan.store !== 'none' &&
      plan.queues.deduplicationMs !== undefined &&
      !has(plan, 'redirect') &&
      !has(plan, 'routes'),
    sought: /forwards it/,
  },
  {
    rule: 'a send is known by the stem of its id',
    overrides: [
      ['probeFor', '(probeFor, message, ...rest) => probeFor({ ...message, id: message.id + "." }, ...rest)'],
    ],
    breaks: ['exact state'],
    focus: (plan) => plan.gates && plan.store !== 'none' && plan.queues.deduplicationMs !== undefined,
    sought: /the Credit .* is applied twice/,
  },
  {
    rule: 'a send that has come by other forks is a copy, unless it is a sibling',
    overrides: [['areSiblings', '(_, one, other) => one !== other']],
    breaks: ['exact state'],
    focus: (plan) => plan.gates && plan.store !== 'none' && plan.queues.deduplicationMs !== undefined,
    sought: /the Credit .* is applied twice/,
  },
  {
    rule: 'a note beside an id is read back as it was before it was shortened',
    overrides: [
      [
        'inFull',
        '(inFull, short) => inFull(short).replace(new RegExp(`.{${ID_ENTRY_LENGTH}}`, "g"), (entry) => (isNoteAt(entry, 0) ? "" : entry))',
      ],
    ],
    breaks: ['exact state'],
    focus: (plan) => plan.store !== 'none',
    firstSeed: 7,
  },
  {
    rule: "an event's deduplication id differs from a command's",
    overrides: [['publishedDeduplicationId', '(_, id) => id']],
    breaks: ['nothing is lost'],
    focus: () => true,
  },
  {
    rule: 'an endpoint that keeps losing gets a turn',
    overrides: [['Turns.ask', '() => {}']],
    breaks: ['isolation'],
    focus: (plan) => plan.steady && plan.store !== 'none',
  },
];

const ANSWERS: readonly Mutation[] = [
  {
    rule: 'a retried record is claimed before its commit',
    overrides: [['KeyHold.claim', 'async () => true']],
    breaks: ['true answers'],
    focus: (plan) => discards(plan) && has(plan, 'retry') && plan.odds.poison > 0 && plan.odds.slow > 0,
    rare: true,
  },
  {
    rule: "a node finishes a discarded command that may be in a store of the user's own",
    overrides: [['keptForNode', '() => undefined']],
    breaks: ['nothing is lost'],
    focus: (plan) => discards(plan) && plan.store === 'own' && has(plan, 'straggle'),
    rare: true,
  },
  {
    rule: 'a client takes no result of an earlier copy',
    overrides: [['Answers.poll', '(poll, key, id, _copy, ...rest) => poll(key, id, undefined, ...rest)']],
    breaks: ['true answers'],
    focus: (plan) => discards(plan) && plan.odds.poison > 0 && plan.queues.deduplicationMs !== undefined,
  },
  {
    rule: 'a result is looked for in the mailbox that its id names',
    overrides: [['findLetter', 'async () => undefined']],
    breaks: ['true answers'],
    focus: (plan) => plan.mood !== 'rough',
  },
  {
    rule: "a result under a caller's own id has an item as well as a letter",
    overrides: [
      [
        'deliverResult',
        `(deliver, ports, { key, id }, result, keepMs, ticket) => ticket && ticket !== id && isTicket(ticket)
          ? post(ports, { key, id, ticket, result }, 1, keepMs)
          : deliver(ports, { key, id }, result, keepMs, ticket)`,
      ],
    ],
    breaks: ['exact state'],
    focus: (plan) => plan.store !== 'none',
  },
  {
    rule: 'an erasure takes results out of mailboxes',
    overrides: [['eraseLetters', 'async () => 0']],
    breaks: ['erasure'],
    focus: (plan) => plan.edits === 'erase',
  },
];

const WAITING: readonly Mutation[] = [
  {
    rule: 'a waiting key takes no room',
    overrides: [
      [
        'Workload.hasRoom',
        'function (hasRoom, polls) { return hasRoom(polls) && this.ready + this.waiters.size < this.prefetch; }',
      ],
    ],
    breaks: ['isolation'],
    focus: (plan) => plan.node.prefetch === 1 && has(plan, 'outage'),
    sought: /has not polled/,
  },
  {
    rule: 'an outbox that is slow waits as any key does',
    overrides: [
      ['KeyOwner.waitIfSlow', '(wait, cause, work) => (cause().reason === "outbox" ? work : wait(cause, work))'],
    ],
    breaks: ['isolation'],
    focus: (plan) => plan.node.prefetch === 1 && plan.stallsOutbox,
    sought: /has not polled/,
  },
];

const COMPENSATION: readonly Mutation[] = [
  {
    rule: "onExhausted follows only a handler's own failure",
    overrides: [['Retrier.mayCompensate', 'function () { return Boolean(this.settings.onExhausted); }']],
    breaks: ['exact state'],
    focus: (plan) => plan.compensates && plan.store === 'own' && has(plan, 'outage'),
  },
  {
    rule: 'what onExhausted has applied is remembered as applied',
    overrides: [
      [
        'UnitOfWork.execute',
        'async function (execute, arrival, host) { const { book } = this; const done = await execute(arrival, host); if (host.exhaustedBy) this.book = { ...book, timers: this.book.timers }; return done; }',
      ],
    ],
    breaks: ['exact state', 'true answers'],
    focus: (plan) => plan.compensates && plan.store !== 'none' && plan.odds.poison > 0 && has(plan, 'ambush'),
    rare: true,
  },
];

const namesTimers = (plan: Plan) => plan.timers && plan.store !== 'none';

const TIMERS: readonly Mutation[] = [
  {
    rule: 'a tick runs only while its aggregate has its token',
    overrides: [['isAwaited', '() => true']],
    breaks: ['exact state', 'nothing is lost'],
    focus: namesTimers,
  },
  {
    rule: 'the state is read afresh for a tick',
    overrides: [['CachedAggregate.cachedFor', 'function () { return this.current; }']],
    breaks: ['nothing is lost', 'exact state'],
    focus: namesTimers,
    rare: true,
  },
  {
    rule: "a timer is fired only once it is due by its firer's clock",
    overrides: [['fireRound', '(fire, ports, ingress, now, onDue) => fire(ports, ingress, now + 40, onDue)']],
    breaks: ['on time'],
    focus: (plan) => plan.timers && has(plan, 'skew'),
    rare: true,
  },
  {
    rule: 'an entry leaves the index only once its signal is sent',
    overrides: [
      ['fire', '(fire, ports, ingress, entry) => deleteEntry(ports, entry).then(() => fire(ports, ingress, entry))'],
    ],
    breaks: ['nothing is lost'],
    focus: (plan) => plan.timers && (plan.weather.lostReply > 0 || plan.weather.late > 0),
    rare: true,
  },
  {
    rule: 'a router tells the leader of a timer that is near',
    overrides: [['TimerNotices.stored', 'async () => {}']],
    breaks: ['progress'],
    focus: (plan) => plan.timers && plan.mood === 'still',
    rare: true,
  },
  {
    rule: "a router claims a timer, so that an operator's cancelling is true",
    overrides: [['claimTimer', 'async () => true']],
    breaks: ['true answers'],
    focus: namesTimers,
    rare: true,
  },
  {
    rule: 'a discarded tick is made known to its aggregate',
    overrides: [['skipTick', 'async () => {}']],
    breaks: ['nothing is lost', 'progress'],
    focus: (plan) => namesTimers(plan) && plan.mood === 'rough',
    rare: true,
  },
];

export const MUTATIONS = [
  ...FENCE,
  ...SAFETY,
  ...COMPENSATION,
  ...IDS,
  ...ANSWERS,
  ...WAITING,
  ...TIMERS,
  ...PACKS,
  ...READS,
  ...EDITS,
  ...SLEEP,
];

const MOST_SEEDS = 1500;

export interface Catch {
  /** How many seeds it took. */
  readonly tried: number;
  readonly failure?: Violation & { seed: number };
}

/** Runs seeds on the code without the rule, until one fails. */
export async function hunt({ overrides, focus, sought, firstSeed }: Mutation): Promise<Catch> {
  const seeds = [...(firstSeed ? [firstSeed] : []), ...firstSeeds(MOST_SEEDS, focus)];
  return withProgram(overrides, async (program) => {
    for (let tried = 0; tried < seeds.length;) {
      const summary = await runSeeds(program, seeds.slice(tried));
      const [failure] = summary.failures;
      tried += summary.seeds;
      if (failure && (sought?.test(failure.detail) ?? true)) return { tried, failure };
    }
    return { tried: seeds.length };
  });
}
