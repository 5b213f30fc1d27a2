import { endpointOf, isLoose, runnerOf } from '../../lib/parking/chain';
import type { Item, ItemKey } from '../../lib/platform/ports';
import { fromItem } from '../../lib/platform/store/items';
import { CHECKPOINT } from '../../lib/protocol/checkpoint';
import { openedIn, readEntry, type Opened, type Signal } from '../../lib/protocol/entry';
import { decodeEnvelope } from '../../lib/protocol/envelope';
import type { Message } from '../../lib/protocol/message';
import { PARKED, type Parked } from '../../lib/protocol/parked';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { REJECTION } from '../../lib/protocol/results';
import type { TimedCommand } from '../../lib/protocol/timers';
import { lineageOf } from '../../lib/protocol/id-lineage';
import { stateIn } from '../model/inspector';
import type { Call } from '../model/network';
import type { Process } from '../model/process';
import type { Queue, Stored } from '../model/queue';
import { START_OF_TIME } from '../model/time';
import type { World } from '../model/world';
import { causeOf, OWN_PARTITION, type Account, type Body } from './bank';
import { Journal } from './journal';
import { Line } from './line';
import { AUDIT, deduplicationMsOf, EVENT, EXTERNAL, PRINT, RELAY, type Plan } from './plan';
import type { Report } from './violation';

/** One time that the entry queue accepted a message. A message that is sent again under its id has several. */
export interface Sending {
  /** Copies of one send have other ids if only one has passed an aggregate, and SQS cannot drop those. */
  readonly id?: string;
  readonly acceptedAt: number;
  /** How often the entry queue has accepted a forward of it. */
  forwards: number;
  /** How many more copies came in the same millisecond, as those in one pack do. No handler can tell them apart. */
  readonly twins: number;
  /** The parked records of it, and of its twins, that have been discarded. */
  readonly discardedRecords: Set<string>;
  /** For what a handler sent, the time of its cause. Copies that share this come from one outbox, or from one command run twice. */
  readonly causeSentAt?: number;
  /** Unless they differ in this, which a sender's repeat has that an aggregate has forwarded again. */
  readonly repeatMs?: number;
  parked?: boolean;
  discarded?: boolean;
  committed?: boolean;
}

/** A message that the entry queue accepted, and that one consumer must get: the workers, the audit or the external queue. */
export interface Duty {
  readonly name: string;
  readonly id: string;
  readonly type: string;
  readonly key: string;
  readonly body: Body;
  readonly reply: boolean;
  /** For a timer's command, when it was fired. */
  acceptedAt: number;
  /** Only a timer's command has this: whether it need not run, since it has been cancelled or replaced. */
  readonly isVoid?: () => boolean;
  readonly isExternal: boolean;
  /** A command that may be forwarded goes to the back of its key's order, and so has no place in a line. Nor has a timer's. */
  readonly line?: Line;
  /** By their `sentAt`. */
  readonly sendings: Map<number, Sending>;
  /** In the entry queue, lanes and parking. */
  copies: number;
  /** In parking. */
  records: number;
  leftParkingAt?: number;
  calls: number;
  /** Calls that returned or rejected it, or deliveries to the external queue. */
  completions: number;
  /** The endpoints in whose order it has been called. */
  readonly streams: Set<string>;
  /** For each of its records, the chain and the endpoint that is to run it. Two copies in one chain may differ in that. */
  readonly runners: Map<string, { chain: string; runner: string }>;
  /** The endpoints that have committed a change of state as they forwarded it. */
  readonly forwarders: Set<string>;
  wasBroughtBack?: boolean;
  applied?: boolean;
  /** A handler has rejected it. */
  refused?: boolean;
  /** That has been recorded. */
  rejected?: boolean;
  /** One of its sendings has been discarded. A later one may run, and has no place in the order. */
  discarded?: boolean;
  /** It was sent before an erasure of its key had ended. It need not run, and still may not be applied twice. */
  erased?: boolean;
}

type Named = Pick<Message, 'id' | 'type'>;

const dutyName = (tag: string, endpoint?: string) =>
  endpoint === AUDIT || endpoint === EXTERNAL ? `${tag}@${endpoint}` : tag;

/** An event and a command may have the same id. */
const idName = ({ id, type }: Named) => (type === EVENT ? `event ${id}` : id);

function addSending(
  duty: Duty,
  { id, sentAt, causeSentAt, repeatMs }: Pick<Message, 'sentAt' | 'causeSentAt' | 'repeatMs'> & { id?: string },
  acceptedAt: number,
) {
  const twins = (duty.sendings.get(sentAt)?.twins ?? -1) + 1;
  duty.sendings.set(sentAt, { id, acceptedAt, causeSentAt, repeatMs, twins, forwards: 0, discardedRecords: new Set() });
}

/** Follows every message through the model's queues and table, and checks that none is lost, overtaken or doubled. */
export class Ledger {
  readonly duties = new Map<string, Duty>();
  readonly journal = new Journal();
  /** The processes in which an operator discards, with the records that each has discarded. */
  readonly discards = new Map<Process, Map<string, Parked>>();
  /** Keys for which a late write has parked a message that was done. */
  readonly haunted = new Set<string>();
  /** The keys that an operator is erasing now, and those that have ever been. */
  readonly erasing = new Set<string>();
  readonly erasedKeys = new Set<string>();
  /** An unordered move has given up the order across endpoints. */
  unordered = false;
  /** Given each other signal that the entry queue accepts, it returns the duties that the signal is a copy of. */
  onSignal?: (signal: Signal, key: string) => Duty[];
  /** Told of each pack that the entry queue accepts. */
  onPack?: (opened: readonly Opened[]) => void;
  /** Whether a commit has begun an account afresh, as it may once that has expired. */
  hasLapsed?: (before: Account | undefined, after: Account | undefined) => boolean;
  private readonly lines = new Map<string, Line>();
  private readonly tags = new Map<string, string>();
  private readonly contents = new WeakMap<object, Duty[]>();
  /** The last record that each sort key has had. */
  private readonly records = new Map<string, Parked>();
  /** The duty whose record the call that is being served has deleted. */
  private unparked?: Duty;

  constructor(
    private readonly world: World,
    private readonly plan: Plan,
    private readonly report: Report,
  ) {}

  /** To be called after each deploy, which may have made queues. */
  watchQueues(): void {
    const { entryQueueUrl, laneUrls } = this.world.deployment;
    this.watch(this.world.queue(entryQueueUrl), (stored) => this.enter(stored));
    for (const [endpoint, urls] of Object.entries(laneUrls)) {
      for (const queue of urls.map((url) => this.world.queue(url))) {
        if (endpoint === EXTERNAL) queue.onAccept = (stored) => this.handedOver(stored);
        else this.watch(queue, (stored) => this.inLane(endpoint, stored));
      }
    }
  }

  dutyOf(message: Named, endpoint?: string): Duty {
    const duty = this.duties.get(dutyName(this.tags.get(idName(message)) ?? '', endpoint));
    if (!duty) throw new Error(`${message.id} has turned up at ${endpoint}, and the entry queue never had it`);
    return duty;
  }

  dutyIn(record: Parked): Duty {
    return this.dutyOf(record.message, endpointOf(record));
  }

  sendingIn(record: Parked): Sending {
    return this.dutyIn(record).sendings.get(record.message.sentAt)!;
  }

  /** A timer's command has a duty from when it is set, and a sending for each signal that a router swaps for it. */
  openTimed(command: TimedCommand, body: Body, isVoid: () => boolean): Duty {
    const known = this.duties.get(body.tag);
    if (known) this.report('exact state', `${known.name} was sent under two ids`);
    this.tags.set(idName(command), body.tag);
    return this.open(command, body, undefined, isVoid);
  }

  beginErasure(key: string): void {
    this.erasing.add(key);
    this.erasedKeys.add(key);
    for (const duty of this.duties.values()) if (duty.key === key) duty.erased = duty.discarded = true;
  }

  hasAccepted(message: Named): boolean {
    return this.tags.has(idName(message));
  }

  /** Whether it has taken effect, so that what it sends may go out. */
  hasSucceeded(duty: Duty): boolean {
    const hasAccount = this.plan.store !== 'none' && !duty.isExternal && duty.type !== RELAY;
    return Boolean(hasAccount ? duty.applied : duty.completions);
  }

  isDone(duty: Duty): boolean {
    if (this.hasSucceeded(duty) || duty.rejected || duty.erased || duty.isVoid?.()) return true;
    const sendings = [...duty.sendings.values()];
    // Nobody has asked for a handler's second copy, so it shares the first one's discard, unless the operator has left it parked.
    const sharesDiscard = ({ causeSentAt, parked }: Sending) =>
      causeSentAt !== undefined && !parked && sendings.some((one) => one.discarded && one.causeSentAt === causeSentAt);
    return sendings.length > 0 && sendings.every((sending) => sending.discarded || sharesDiscard(sending));
  }

  /** A handler is about to run. */
  called(duty: Duty, endpoint: string): void {
    // A redirect changes who runs a message, and not whose order it is in.
    const redirected = [...duty.runners.values()].find(({ runner }) => runner === endpoint);
    const stream = redirected?.chain ?? endpoint;
    duty.calls++;
    duty.streams.add(stream);
    const ranEarlier = duty.line?.called(duty, stream) ?? [];
    if (duty.completions > 0) return;
    const overtaken = this.overtakenBy(duty, 'completed');
    if (overtaken) this.report('order', `${duty.name} runs at ${endpoint} before ${overtaken.name}`);
    // Past an unordered move, a message that is sent again has a place in two orders, and may run in either.
    const hasOnePlace = ({ sendings }: Duty) => !(this.unordered && sendings.size > 1);
    const later = ranEarlier.find(hasOnePlace);
    if (later && !duty.discarded && hasOnePlace(duty))
      this.report('order', `${duty.name} runs at ${stream} after ${later.name}`);
  }

  changed(before: Item | undefined, after: Item | undefined): void {
    const { pk, sk } = (after ?? before)!;
    if (pk === PARTITIONS.parked) this.parkingChanged(before, after);
    else if (pk.startsWith(PARTITIONS.state) || pk.startsWith(OWN_PARTITION)) {
      const isTombstone = !stateIn(after) && this.erasedKeys.has(pk.slice(PARTITIONS.state.length));
      if (!isTombstone) this.committed(sk, stateIn(before), stateIn(after));
    } else if (pk === PARTITIONS.rejected && after) {
      const rejection = fromItem(REJECTION, after).value;
      const duty = this.dutyOf(rejection, rejection.endpoint);
      duty.rejected = true;
      if (duty.applied) this.report('exact state', `${duty.name} is recorded as rejected, and was applied`);
    }
  }

  /** A call has taken effect. Only the caller tells a record that is discarded from one that is lost. */
  served({ process, operation, target, input }: Call, result: unknown): void {
    const taken = this.discards.get(process);
    // A discard takes effect with the mark that it leaves, since from then on a node may delete the record too.
    const isMark = operation === 'put' && target.startsWith(PARTITIONS.note) && (input as ItemKey).sk.startsWith('* ');
    if (taken && result && (isMark || (operation === 'deleteItem' && target === PARTITIONS.parked))) {
      const { sk } = input as ItemKey;
      const chain = isMark && fromItem(CHECKPOINT, input as Item).value.discardedFrom;
      const name = isMark ? `${target.slice(PARTITIONS.note.length)} ${chain} ${sk.split(' ')[1]}` : sk;
      const record = this.records.get(name)!;
      taken.set(name, record);
      this.dutyIn(record).discarded = this.sendingIn(record).discarded = true;
      this.sendingIn(record).discardedRecords.add(name);
    }
    if (this.unparked) this.copyGone(this.unparked, 'parking');
    this.unparked = undefined;
  }

  /** An earlier duty of the same type, which must come first wherever the two run, and has not. */
  private overtakenBy(duty: Duty, stage: 'completed' | 'committed'): Duty | undefined {
    return this.unordered || duty.discarded ? undefined : duty.line?.firstBefore(duty, stage);
  }

  private watch(queue: Queue, read: (stored: Stored) => Duty[]): void {
    queue.onAccept = (stored) => {
      const duties = read(stored);
      this.contents.set(stored, duties);
      for (const duty of duties) duty.copies++;
    };
    queue.onDelete = (stored) => this.contents.get(stored)?.forEach((duty) => this.copyGone(duty, queue.url));
  }

  private copyGone(duty: Duty, place: string): void {
    if (--duty.copies > 0 || this.isDone(duty)) return;
    this.report('nothing is lost', `the last copy of ${duty.name} has left ${place.split('/').at(-1)} unhandled`);
  }

  private enter({ message: outgoing, sentAt: acceptedAt }: Stored): Duty[] {
    const { body: text, group = '', deduplicationId = '', attributes = {} } = outgoing;
    const sentAt = START_OF_TIME + Math.floor(acceptedAt);
    const queued = { body: text, group, deduplicationId, attributes, sequence: '', sentAt };
    const entry = readEntry(queued, this.world.deployment.eventsTopicArn);
    if (entry.kind === 'forward') {
      const message: Message = this.payload(entry.payload);
      const duty = this.dutyOf(message);
      duty.sendings.get(message.sentAt)!.forwards++;
      return [duty];
    }
    if (entry.kind !== 'message' && entry.kind !== 'pack') return this.onSignal?.(entry, group) ?? [];
    if (entry.kind === 'pack') this.onPack?.(entry.opened);
    return openedIn(entry).flatMap((opened) => this.accept(opened, acceptedAt));
  }

  private accept(entry: Opened, acceptedAt: number): Duty[] {
    const body = entry.body() as Body;
    const cause = this.duties.get(causeOf(body.tag) ?? '');
    if (cause && !this.hasSucceeded(cause))
      this.report('exact state', `${body.tag} was sent by a call that did not commit`);
    this.tags.set(idName(entry.message), body.tag);
    return this.consumersOf(entry.message.type).map((consumer) => {
      const duty = this.duties.get(dutyName(body.tag, consumer)) ?? this.open(entry.message, body, consumer);
      if (lineageOf(duty.id).stem !== lineageOf(entry.message.id).stem)
        this.report('exact state', `${duty.name} was sent under two ids`);
      if (duty.id === entry.message.id) this.checkRepeat(duty, entry.message, acceptedAt);
      addSending(duty, entry.message, acceptedAt);
      return duty;
    });
  }

  /**
   * Whatever has no aggregate relies on SQS to drop a repeat, which it cannot do inside a pack. What a handler sends for a sender's
   * repeat must get past, however close the two calls were, since the first may have been discarded.
   */
  private checkRepeat(duty: Duty, { id, causeSentAt, repeatMs }: Message, at: number): void {
    const isSoon = (earlier: Sending) =>
      at - earlier.acceptedAt < deduplicationMsOf(this.plan) &&
      causeSentAt === earlier.causeSentAt &&
      repeatMs === earlier.repeatMs &&
      id === (earlier.id ?? id);
    // A gate has an aggregate or none, whatever the workers have.
    const isStateless = this.plan.store === 'none' && duty.type !== RELAY;
    if ((duty.isExternal || isStateless) && [...duty.sendings.values()].some(isSoon))
      this.report('exact state', `a repeat of ${duty.name} has got past SQS's deduplication`);
  }

  /** `undefined` stands for the workers. */
  private consumersOf(type: string): (string | undefined)[] {
    if (type !== EVENT) return [type === PRINT ? EXTERNAL : undefined];
    return [undefined, ...(this.plan.audit ? [AUDIT] : []), ...(this.plan.external ? [EXTERNAL] : [])];
  }

  private open(
    { id, type, key, reply }: Pick<Message, 'id' | 'type' | 'key' | 'reply'>,
    body: Body,
    consumer?: string,
    isVoid?: () => boolean,
  ): Duty {
    const line = this.lines.get(dutyName(key, consumer)) ?? new Line();
    this.lines.set(dutyName(key, consumer), line);
    const duty: Duty = {
      name: dutyName(body.tag, consumer),
      id,
      type,
      key,
      body,
      reply: reply ?? false,
      isVoid,
      acceptedAt: this.world.now,
      isExternal: consumer === EXTERNAL,
      line: body.runsAt || type === RELAY || isVoid ? undefined : line,
      sendings: new Map(),
      copies: 0,
      records: 0,
      calls: 0,
      completions: 0,
      streams: new Set(),
      runners: new Map(),
      forwarders: new Set(),
    };
    if (this.erasing.has(key)) duty.erased = duty.discarded = true;
    this.duties.set(duty.name, duty);
    duty.line?.add(duty);
    return duty;
  }

  private inLane(endpoint: string, { message: { body } }: Stored): Duty[] {
    const envelope = decodeEnvelope(body);
    let messages: readonly Message[] = envelope?.kind === 'run' ? envelope.messages : [];
    if (envelope?.kind === 'stored') messages = this.payload(envelope.payload);
    return messages.map((message) => this.routed(this.dutyOf(message, endpoint), message));
  }

  /** Only once a router has routed a timer's command is it known which signal it came by. */
  private routed(duty: Duty, { sentAt }: Message): Duty {
    if (duty.isVoid && !duty.sendings.has(sentAt)) addSending(duty, { sentAt }, sentAt - START_OF_TIME);
    return duty;
  }

  /** Laneway's part ends when the external queue has a message. */
  private handedOver({ message: { body, group } }: Stored): void {
    const duty = this.duties.get(dutyName(JSON.parse(body).tag, EXTERNAL));
    if (!duty || duty.key !== group || body !== JSON.stringify(duty.body))
      return this.report('nothing is lost', `the external queue has got ${body} for ${group}, which nobody sent to it`);
    this.called(duty, EXTERNAL);
    duty.completions++;
  }

  private payload(id: string) {
    const chunks = this.world.table.scan(PARTITIONS.payload + id).map(({ blob }) => blob!);
    return JSON.parse(Buffer.concat(chunks).toString());
  }

  private parkingChanged(before: Item | undefined, after: Item | undefined): void {
    const item = (after ?? before)!;
    const record = fromItem(PARKED, item).value;
    const duty = this.routed(this.dutyIn(record), record.message);
    this.records.set(item.sk, record);
    if (!before) {
      duty.copies++;
      duty.records++;
      // A node parks a copy of what is discarded only to finish its outbox, and no operator has left that one.
      if (!record.isDiscarded) this.sendingIn(record).parked = true;
      if (this.isDone(duty)) this.haunted.add(record.group);
    }
    if (after && !isLoose(record.chain)) duty.runners.set(item.sk, { chain: record.chain, runner: runnerOf(record) });
    if (after) return;
    duty.records--;
    duty.leftParkingAt = this.world.now;
    this.unparked = duty;
  }

  /** A retry can bring a forwarded command back. Its forwarder may run in full again only once an operator has been asked. */
  private forwarded(duty: Duty, endpoint: string): void {
    if (duty.forwarders.has(endpoint) && !duty.wasBroughtBack)
      this.report('exact state', `${duty.name} changes the state twice as ${endpoint} forwards it`);
    duty.forwarders.add(endpoint);
  }

  private committed(aggregate: string, before: Account | undefined, after: Account | undefined): void {
    const entries = this.journal.between(this.hasLapsed?.(before, after) ? 0 : (before?.entry ?? 0), after?.entry ?? 0);
    if (!entries)
      return this.report('exact state', `the state after ${before?.tag} was replaced by one that does not follow it`);
    for (const { tag, sentAt, forwardedBy } of entries) {
      const duty = this.duties.get(dutyName(tag, aggregate))!;
      if (forwardedBy) {
        this.forwarded(duty, forwardedBy);
        continue;
      }
      if (duty.applied) this.report('exact state', `the ${duty.type} ${duty.name} is applied twice`);
      if (duty.rejected) this.report('exact state', `${duty.name} is applied, and was recorded as rejected`);
      const overtaken = this.overtakenBy(duty, 'committed');
      if (overtaken) this.report('order', `${duty.name} is committed before ${overtaken.name}`);
      duty.applied = duty.sendings.get(sentAt)!.committed = true;
    }
  }
}
