import assert from 'node:assert/strict';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Child, laneway, until } from './processes';
import { dollars, explain, type Teller } from './teller';

export interface Status {
  readonly name: string;
  readonly mode: string | null;
  readonly endpoints: readonly { name: string; state: string; nodes: number }[];
  readonly leader: string | null;
  readonly routers: readonly { name: string }[];
  readonly nodes: readonly { name: string; endpoint: string; lanes: number[] }[];
}

const COMMANDS = ['Deposit', 'Withdraw', 'Transfer', 'Credit'];

export const say = (...lines: string[]) => console.log(lines.map((line) => `  ${line}`.trimEnd()).join('\n'));
export const chapter = (title: string) => console.log(`\n${title}`);
export const status = async () => JSON.parse(await laneway(['status', '--json'])) as Status;

/** Runs the command, and shows it as an operator would see it. */
export async function show(...args: string[]): Promise<void> {
  say(`$ laneway ${args.join(' ')}`);
  say(
    ...(await laneway(args))
      .trimEnd()
      .split('\n')
      .map((line) => `  ${line}`),
  );
}

async function seconds(work: Promise<unknown>): Promise<string> {
  const startedAt = performance.now();
  await work;
  return `${((performance.now() - startedAt) / 1000).toFixed(1)} s`;
}

/** The chapters that `npm start` and `npm run smoke` share. Each throws if the bank gets something wrong. */
export class Story {
  readonly nodes = new Map<string, Child>();
  /** Commands that would take back what the story has changed so far, the latest first. */
  private readonly undo: string[][] = [];
  private ended = false;

  constructor(readonly teller: Teller) {}

  /** Shows a command that changes the context, and remembers the one that takes it back. */
  async change(args: string[], undo: string[]): Promise<void> {
    if (this.ended) throw new Error('the story has been ended');
    this.undo.unshift(undo);
    await show(...args);
  }

  /** Allows no more changes, and returns the commands that take back those that stand. */
  end(): string[][] {
    this.ended = true;
    return this.undo.splice(0);
  }

  private async undoLatest(...options: string[]): Promise<void> {
    await laneway([...(this.undo[0] ?? []), ...options]);
    this.undo.shift();
  }

  startNode(endpoint: string, name: string): void {
    this.nodes.set(name, new Child(join(__dirname, '../node.ts'), [endpoint, name]));
  }

  async untilPlaced(...names: string[]): Promise<void> {
    const placed = async () => {
      const ended = names.find((name) => !this.nodes.get(name)?.isRunning);
      if (ended) throw new Error(`the node ${ended} has ended: ${this.nodes.get(ended)?.stderr}`);
      const { nodes } = await status();
      return names.every((name) => nodes.some((node) => node.name === name && node.lanes.length > 0));
    };
    await until(`${names.join(', ')} to get lanes`, placed);
  }

  async sendCommands(): Promise<void> {
    const { teller } = this;
    const [first, second] = teller.accounts;
    chapter("Each account's commands run in order, on the one node that has its lane.");
    await teller.depositToAll(5000, 3000, 2000);
    await teller.transfer(first, second, 2500);
    const refused = await teller.client.request('Withdraw', first, { amount: 1_000_000 });
    assert.ok(refused.status === 'rejected', `an overdraft should be rejected, and was ${refused.status}`);
    say(`Three deposits each, then ${first} transfers ${dollars(2500)} to ${second}.`);
    say(`A withdrawal of ${dollars(1_000_000)} is rejected: ${refused.reason}.`, ...(await teller.audit()));
  }

  /** Kills the node that has the first account, which must be one of the story's own. Returns its name. */
  async killNode(): Promise<string> {
    const [first] = this.teller.accounts;
    const name = (await explain(first)).endpoints.accounts?.node ?? '';
    const node = this.nodes.get(name);
    assert.ok(node, `${first} should be on a node of this story, and is on "${name}"`);
    chapter(`${name}, which has ${first}, is killed. Deposits keep coming.`);
    await node.end();
    const took = await seconds(this.teller.depositToAll(100, 200));
    const heir = (await explain(first)).endpoints.accounts?.node;
    assert.notEqual(heir, name);
    say(`After ${took} all are handled, once and in order. ${heir} has ${first} now.`);
    return name;
  }

  /** Returns the name of the router that it killed. */
  async killLeader(routers: ReadonlyMap<string, Child>): Promise<string> {
    const name = (await status()).leader ?? '';
    const router = routers.get(name);
    assert.ok(router, 'a router should lead');
    chapter(`${name}, which leads, is killed. Deposits keep coming.`);
    await router.end();
    const took = await seconds(this.teller.depositToAll(300, 400));
    const { leader } = await status();
    assert.ok(leader && leader !== name, `another router should lead, and ${leader} does`);
    say(`After ${took} all are handled, once and in order. ${leader} leads now.`);
    return name;
  }

  /** Needs a node of `ledger`. */
  async redirect(): Promise<void> {
    const { teller } = this;
    const [first, second] = teller.accounts;
    chapter(`Euros come for ${first}, which accounts cannot take. That holds this account, and no other.`);
    await teller.client.send('Deposit', first, { amount: 800, currency: 'EUR' });
    const behind = await teller.client.request('Withdraw', first, { amount: 600 });
    assert.equal(behind.status, 'parked');
    await teller.deposit(second, 100);
    await show('failures', '--key', first);

    say('', 'The new service, ledger, takes euros. A redirect sends the retry there.');
    await this.change(['redirect', 'add', 'accounts', 'ledger'], ['redirect', 'remove', 'accounts']);
    await show('retry', '--key', first);
    await until(
      `${first}'s failures to clear`,
      async () => (await laneway(['failures', '--key', first, '--json'])) === '[]\n',
    );
    teller.book(first, 1000 - 600, 1000);
    await teller.deposit(first, 100);
    await this.undoLatest();
    say(`Both ran at ledger, in order, and ${first} goes on.`);
  }

  /** Needs a node of `ledger`. */
  async move(): Promise<void> {
    chapter('The handlers move to ledger while deposits keep coming. No sender changes.');
    let [moving, rounds] = [true, 0];
    const traffic = async () => {
      for (; moving; rounds++) await Promise.all([this.teller.depositToAll(1, 2, 3), sleep(200)]);
    };
    const moveTo = (endpoint: string) => ['move', ...COMMANDS, '--to', endpoint];
    const moved = this.change([...moveTo('ledger'), '--wait'], moveTo('accounts'));
    await Promise.all([traffic(), moved.finally(() => (moving = false))]);
    say(`${rounds * 3 * this.teller.accounts.length} deposits were handled meanwhile, once and in order.`);
  }

  async moveBack(...options: string[]): Promise<void> {
    await this.undoLatest(...options);
    chapter("Moving back is the rollback. After it, the balances agree with the teller's own books:");
    await this.teller.depositToAll(50);
    say(...(await this.teller.audit()));
  }
}
