import { LRUCache } from 'lru-cache';
import { Pending } from '../../platform/async/pending';
import { retrying } from '../../platform/async/retry';
import type { Outgoing, Ports } from '../../platform/ports';
import { isBadMessage } from '../../platform/sqs/bad-message';
import { Batcher } from '../../platform/sqs/batcher';
import { isMissingQueue } from '../../platform/sqs/missing-queue';
import { OUTLIVES_QUEUES_MS, storePayload } from '../../platform/store/payloads';
import { deduplicationIdOf, encodeEnvelope, type Contents, type Envelope, type Stamp } from '../../protocol/envelope';
import { digest } from '../../protocol/json';
import { AWS_LIMITS } from '../../protocol/limits';
import { isSqsText, messageBytes, STORED_RUN, type Message } from '../../protocol/message';
import { formatPosition } from '../../protocol/position';
import { currentGeneration, type RoutingTable } from '../../protocol/routing-table';
import type { ExternalTarget, LaneTarget } from '../../routing/fence';

/** A message that has nowhere to go, and why. */
export interface Refused {
  readonly message: Message;
  readonly endpoint?: string;
  readonly error: string;
}

const SEND_TRIES = 4;
const MARKERS_REMEMBERED = 50_000;

/** Nearly every lane message is a run, and writing its fields out is several times faster than spreading them. */
function envelopeOf(stamp: Stamp, contents: Contents): Envelope {
  if (contents.kind !== 'run') return { ...stamp, ...contents };
  const { generation, rulesVersion, source, waits } = stamp;
  return { generation, rulesVersion, source, waits, kind: 'run', messages: contents.messages };
}

/** Sends messages to lanes and external queues. Messages of different keys for one queue share a batch. */
export class Dispatch {
  /** A moving average of how long a send takes. */
  sendMs = 0;
  quickestSendMs = Infinity;
  private readonly batchers = new Map<string, Batcher<Outgoing>>();
  private readonly markers = new LRUCache<string, true>({ maxSize: MARKERS_REMEMBERED, sizeCalculation: () => 1 });
  private readonly sending = new Pending();
  private urls?: { table: RoutingTable; byLane: Map<number, string> };

  constructor(
    private readonly ports: Ports,
    private readonly lingerMs: () => number,
  ) {}

  /** How many queues it has sent to. */
  get queues(): number {
    return this.batchers.size;
  }

  /** Sends one lane message. If its key has changed lanes, each old lane is sent a marker first. */
  async toLane(
    table: RoutingTable,
    group: string,
    contents: Contents,
    positions: readonly string[],
    { lane, waits }: LaneTarget,
  ): Promise<void> {
    const stamp = {
      generation: currentGeneration(table).number,
      rulesVersion: table.rulesVersion,
      source: table.deployment.entryId,
    };
    const messages = contents.kind === 'run' ? contents.messages : [];
    const key = contents.kind === 'query' ? contents.query.key : (messages[0]?.key ?? group);
    if (waits.length > 0) await Promise.all(waits.map(([old]) => this.sendMarker(table, old, group, stamp, key)));
    const waiting = waits.length > 0 ? { ...stamp, waits } : stamp;
    let body = encodeEnvelope(envelopeOf(waiting, contents));
    const tooLarge =
      body.length * 3 > AWS_LIMITS.queueMessageBytes && Buffer.byteLength(body) > AWS_LIMITS.queueMessageBytes;
    // An event arrived escaped inside SNS's JSON envelope, so its body can have characters that SQS refuses.
    if (tooLarge || messages.some(({ event, raw }) => event && !isSqsText(raw))) {
      const payload = await storePayload(this.ports, STORED_RUN, messages, OUTLIVES_QUEUES_MS);
      body = encodeEnvelope({ ...waiting, kind: 'stored', payload });
    }
    const message = { body, group, deduplicationId: deduplicationIdOf(group, stamp, positions) };
    // A key that fills a whole receive has more waiting, which SQS holds back until these are done.
    await this.post(this.urlOf(table, lane), message, positions.length >= AWS_LIMITS.batchEntries);
  }

  /** Sends messages with their original bodies and attributes, for consumers that know nothing of Laneway. */
  async toExternal(
    table: RoutingTable,
    group: string,
    messages: readonly Message[],
    { endpoint, url }: ExternalTarget,
  ): Promise<Refused[]> {
    const refused: Refused[] = [];
    const refuse = (message: Message, why: string) =>
      refused.push({ message, endpoint, error: `Undeliverable: ${why}` });
    for (const message of messages) {
      const { raw: body, attributes = {}, traceHeader } = message;
      const deduplicationId = digest(`${group} ${table.deployment.entryId} ${formatPosition(message)}`);
      if (message.tick) refuse(message, "only a node can check a named timer's token; route its type to the aggregate");
      // SQS refuses a whole batch if one message in it has too many attributes, so such a message is never sent.
      else if (Object.keys(attributes).length > AWS_LIMITS.attributes)
        refuse(message, `SQS takes ${AWS_LIMITS.attributes} attributes; discard it, and publish it with fewer`);
      else {
        await this.post(url, {
          body,
          attributes,
          traceHeader,
          ...(url.endsWith('.fifo') && { group, deduplicationId }),
        }).catch((error: unknown) => {
          if (!isBadMessage(error)) throw error;
          refuse(message, error.message);
        });
      }
    }
    return refused;
  }

  /** Resolves once the requests that are under way now have ended, well or not. */
  sendsUnderWay(): Promise<unknown> {
    return this.sending.done();
  }

  /** Sends at once the messages that are waiting for their batches to fill. */
  flush(): void {
    for (const batcher of this.batchers.values()) batcher.flush();
  }

  /** Tells a key's old lane that the key has moved. The marker queues behind all that the lane holds of the key. */
  private async sendMarker(table: RoutingTable, lane: number, group: string, stamp: Stamp, key: string): Promise<void> {
    const name = `${lane} ${stamp.generation} ${group}`;
    if (this.markers.has(name)) return;
    const body = encodeEnvelope({ ...stamp, kind: 'marker', key });
    const deduplicationId = deduplicationIdOf(group, stamp, ['marker']);
    try {
      await this.post(this.urlOf(table, lane), { body, group, deduplicationId });
      this.markers.set(name, true);
    } catch (error) {
      // A deleted queue can acknowledge no marker. The key still waits in its new lane, until the old generation
      // retires.
      if (!isMissingQueue(error)) throw error;
    }
  }

  private post(url: string, message: Outgoing, isUrgent = false): Promise<void> {
    const batcher =
      this.batchers.get(url) ??
      new Batcher<Outgoing>(this.ports.clock, (batch) => this.send(url, batch), AWS_LIMITS.queueMessageBytes);
    this.batchers.set(url, batcher);
    const add = () => batcher.add(message, isUrgent ? 0 : this.lingerMs(), messageBytes(message));
    return retrying(this.ports, SEND_TRIES, add);
  }

  private async send(url: string, batch: readonly Outgoing[]) {
    const { clock, queues } = this.ports;
    const startedAt = clock.now();
    const sent = queues.send(url, batch);
    this.sending.add(sent.catch(() => {}));
    const outcomes = await sent;
    const tookMs = clock.now() - startedAt;
    this.sendMs += (tookMs - this.sendMs) / 4;
    this.quickestSendMs = Math.min(this.quickestSendMs, tookMs);
    return outcomes;
  }

  private urlOf(table: RoutingTable, lane: number): string {
    if (this.urls?.table !== table) this.urls = { table, byLane: new Map(table.lanes.map(({ id, url }) => [id, url])) };
    const url = this.urls.byLane.get(lane);
    if (!url) throw new Error(`the routing table has no lane ${lane}`);
    return url;
  }
}
