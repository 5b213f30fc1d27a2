// A node's part in what lib/lanes/redirected-runs.ts describes: as the destination of a redirect, and as its source.
import type { KeyOwner } from '../../lanes/key-owner';
import { readRedirectedRuns, sightingsAmong, tellSource, type Routed } from '../../lanes/redirected-runs';
import { hasRunElsewhere } from '../../parking/unread-stores';
import type { Bookkeeping } from '../../protocol/bookkeeping';
import type { RedirectedRun } from '../../protocol/checkpoint';
import { own } from '../../protocol/json';
import { LIMITS } from '../../protocol/limits';
import type { Arrival } from '../../protocol/message';
import type { Remembered, Sighting } from '../../state/id-copies';
import { withRemembered, type EndedCommand } from '../../state/id-entries';
import type { Probe } from '../../state/id-probe';
import { repositoryFor } from '../../state/repository';
import { storeOf } from '../options';
import type { NodeServices } from '../services';
import { IdHistory } from './id-history';

const REFUSAL_FAILS = { refusalFails: true };

/** What a run weighs in memory beside its ids. */
const RUN_BYTES = 200;

/** Serves one key for as long as its node's cache of it holds. Its methods throw Interrupted and AttemptError. */
export class RedirectedIds {
  private read?: { readonly custody: number; readonly runs: Promise<readonly RedirectedRun[]> };
  bytes = 0;

  constructor(
    private readonly owner: KeyOwner,
    private readonly node: NodeServices,
    /** Changes whenever the key's parked records are read, and so after any of them has run elsewhere. */
    private readonly custody: () => number,
  ) {}

  /** For parked commands of one chain that have been dealt with here, with how each or its earlier copy has ended. */
  async tell(ended: readonly (Arrival & { readonly remembered?: Remembered })[], book?: Bookkeeping): Promise<void> {
    const { owner } = this;
    const [first] = ended;
    const source = first && { group: owner.group, chain: first.endpoint };
    if (!source || !hasRunElsewhere(owner.table, source, owner.endpoint, book)) return;
    // Between two endpoints with no aggregate, every copy runs anyway.
    if (!this.node.repository && !own(owner.table.stores ?? {}, source.chain)) return;
    const forwarder = { endpoint: owner.endpoint, name: book?.name ?? '' };
    const commands = ended.flatMap(({ message, remembered }) =>
      remembered ? { message, remembered: { ...remembered, forwarder: remembered.forwarder ?? forwarder } } : [],
    );
    const remember = (name: string, some: readonly EndedCommand[]) => this.remember(name, first.message.key, some);
    const tell = () => tellSource(owner, source, commands, remember);
    await owner.retryWhileOwned('save state', tell, REFUSAL_FAILS);
  }

  private async remember(name: string, key: string, commands: readonly EndedCommand[]): Promise<void> {
    const { owner, node } = this;
    const repository = repositoryFor(owner.ports, { name });
    // Its own nodes may keep more ids out of the archive than this one does.
    const history = new IdHistory(owner, node.idPages, { ...node.settings, idWindow: LIMITS.idWindow });
    for (;;) {
      const base = await repository.load(key);
      const change = { state: base.state, book: withRemembered(base.book, commands), executed: [] };
      if (change.book.ids === base.book.ids) return;
      const trimmed = await history.trim(base.book, change.book, repository.keepMs(change));
      if (await repository.save(key, base, { ...change, book: trimmed.book })) return trimmed.onCommitted?.();
    }
  }

  /** The copies of a message that a redirect has had run in this aggregate's place. */
  async sightingsOf(book: Bookkeeping, message: Routed, probe: Probe): Promise<Sighting[]> {
    const { owner, node } = this;
    if (this.read?.custody !== this.custody()) this.read = { custody: this.custody(), runs: this.readRuns() };
    const reader = { endpoint: owner.endpoint, store: storeOf(node.settings), book };
    return sightingsAmong(await this.read.runs, reader, message, probe);
  }

  private async readRuns(): Promise<RedirectedRun[]> {
    const { owner } = this;
    try {
      const runs = await owner.retryWhileOwned('read command ids', () => readRedirectedRuns(owner.ports, owner.group));
      this.bytes = runs.reduce((sum, { ids }) => sum + RUN_BYTES + ids.length, 0);
      return runs;
    } catch (error) {
      this.read = undefined;
      throw error;
    }
  }
}
