import { CONTROL_MESSAGE, nameOf } from '../../lib/protocol/heartbeat';
import { PARTITIONS } from '../../lib/protocol/partitions';
import type { Call } from '../model/network';
import type { Process } from '../model/process';
import type { Simulation } from './simulation';

/** How long a lane may go unpolled for no reason. The longest back-off of a key that keeps its room is a third of this. */
const UNPOLLED_MS = 3000;

/** A node whose last read of the table began this recently has its lease, whatever its clock's rate. */
const LEASED_MS = 1200;

/** A call that takes longer than this has met a fault. */
const SLOW_MS = 250;

function waitingKeysIn(published: unknown): number {
  const [{ body }] = published as [{ body: string }];
  const beat = body.includes('heldBack') ? CONTROL_MESSAGE.decode(body) : undefined;
  return beat?.kind === 'node' ? (beat.heldBack ?? []).reduce((sum, { keys }) => sum + keys, 0) : 0;
}

/** What a node has been seen to do. */
class Conduct {
  /** By lane, how many receives are under way. */
  readonly polls = new Map<string, number>();
  /** By lane, since when the node has owned it and had no receive under way. */
  readonly unpolledSince = new Map<string, number>();
  /** Each lane and key that it has received. It cannot have more keys in hand than these. */
  readonly received = new Set<string>();
  /** The handlers and the calls for keys that are under way, and when each began to count as work. */
  readonly work = new Set<{ from: number }>();
  workedAt = 0;
  tableReadAt = -Infinity;
  leasedSince = 0;
  /** How many keys wait, by its last heartbeat. Only the coverage uses this. */
  waitingKeys = 0;
}

/**
 * Checks that keys which wait keep no others out of their node. A node that has its lease must poll each of its lanes,
 * unless its room may be taken by keys that are being worked. This goes by the node's calls, and not by its own count of
 * its room, and it holds under any fault. Waiting for SNS, a back-off, an outage or a fence is not work.
 */
export class Isolation {
  private readonly conducts = new WeakMap<Process, Conduct>();

  constructor(private readonly sim: Simulation) {}

  /** Follows each call of a node from its start to its end, which the network's observers do not see. */
  watch(): void {
    const { network } = this.sim.world;
    const carry = network.call.bind(network);
    network.call = (call, serve) => {
      const conduct = this.conducts.get(call.process);
      const reply = carry(call, serve);
      const end = conduct && this.begin(conduct, call);
      if (!end) return reply;
      return reply.then(
        (result) => (end(result, false), result),
        (error) => (end(undefined, true), Promise.reject(error)),
      );
    };
  }

  /** To be called as a node starts, before it has a lane. */
  add(node: Process): void {
    this.conducts.set(node, new Conduct());
  }

  /** Counts the time that a handler takes as work. */
  async whileHandling(node: Process, handling: Promise<void>): Promise<void> {
    await handling.finally(this.beginWork(this.conducts.get(node)!));
  }

  /** Returns the function to call when the node learns how the call has ended. */
  private begin(conduct: Conduct, call: Call): ((result: unknown, failed: boolean) => void) | undefined {
    const { process, service, operation, target, input } = call;
    const startedAt = this.sim.world.now;
    if (target === this.sim.world.deployment.controlTopicArn) conduct.waitingKeys = waitingKeysIn(input);
    if (service === 'SNS') return undefined;
    if (operation === 'receive') return this.beginPoll(conduct, target);
    if (target === PARTITIONS.table) return (_, failed) => failed || this.tableRead(process, conduct, startedAt);
    // Waiting keys have their messages renewed, and read their releases at a fence. Keys that have room make such calls
    // too, so they count as work when a fault holds them up.
    const isWaiting = operation === 'setVisibility' || (operation === 'get' && target.startsWith(PARTITIONS.release));
    const end = this.beginWork(conduct, isWaiting ? SLOW_MS : 0);
    return (_, failed) => end(failed);
  }

  private beginWork(conduct: Conduct, afterMs = 0): (failed?: boolean) => void {
    const { world } = this.sim;
    const work = { from: world.now + afterMs };
    conduct.work.add(work);
    return (failed) => {
      conduct.work.delete(work);
      if (failed || world.now >= work.from) conduct.workedAt = world.now;
    };
  }

  private beginPoll(conduct: Conduct, url: string): (result: unknown) => void {
    const { polls, unpolledSince, received } = conduct;
    polls.set(url, (polls.get(url) ?? 0) + 1);
    unpolledSince.delete(url);
    return (messages = []) => {
      polls.set(url, polls.get(url)! - 1);
      for (const { group } of messages as { group: string }[]) {
        received.add(`${url} ${group}`);
        this.sim.coverage.count('messages received beside waiting keys', conduct.waitingKeys);
      }
    };
  }

  /** A frozen or dead node reads no table, and so is not judged. */
  private tableRead(process: Process, conduct: Conduct, startedAt: number): void {
    const { now } = this.sim.world;
    if (now - conduct.tableReadAt > LEASED_MS) conduct.leasedSince = now;
    conduct.tableReadAt = Math.max(conduct.tableReadAt, startedAt);
    this.judge(process, conduct);
  }

  private judge(process: Process, conduct: Conduct): void {
    const { world, plan, fleet, coverage, report } = this.sim;
    const { now } = world;
    const { polls, unpolledSince, received, work, workedAt, leasedSince, waitingKeys } = conduct;
    const node = fleet.nodes.find((one) => one === process);
    const mayBeFull = received.size >= plan.node.prefetch;
    const busyAt = [...work].some(({ from }) => from <= now) ? now : workedAt;
    const excusedAt = Math.max(leasedSince, mayBeFull ? busyAt : 0);
    coverage.count(
      'polls checked beside a prefetch of waiting keys',
      waitingKeys >= plan.node.prefetch && excusedAt < now,
    );
    const { lanes = [], scale } = world.inspect.table ?? {};
    for (const { url, endpoint, index, owner = '', next } of lanes) {
      const isOwed =
        !polls.get(url) &&
        !scale?.resting[endpoint] &&
        !next &&
        nameOf(owner) === node?.name &&
        node.health().lanes.includes(index);
      const since = unpolledSince.get(url) ?? now;
      if (isOwed) unpolledSince.set(url, since);
      else unpolledSince.delete(url);
      const ms = Math.round(now - Math.max(since, excusedAt));
      if (isOwed && ms > UNPOLLED_MS)
        report('isolation', `${process.name} has room, and has not polled ${url.split('/').at(-1)} for ${ms} ms`);
    }
  }
}
