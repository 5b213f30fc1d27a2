// The context under test. A payment sends a receipt, and may set a timer for a reminder. Each of the three has a name, which its
// handler adds to its state, so the states show what was doubled or lost.
//
// | Role   | Does                                                                                    |
// | ------ | --------------------------------------------------------------------------------------- |
// | home   | Applies payments and reminders. Its endpoint is one of HOMES, and its state gets moved  |
// | sender | Turns an order into a payment                                                           |
// | ledger | Applies receipts                                                                        |
// | spare  | Applies the payments that are redirected to it, in an aggregate of its own              |
// | relay  | Forwards the payments that are redirected to it                                         |
import { configOf } from '../faults/small-contexts';
import { newStore } from './stores';

export const KEY = 'k';
export const HOMES = ['a', 'b', 'c'];
const ROLES = ['home', 'sender', 'ledger', 'spare', 'relay'];

export const receiptOf = (name) => `receipt of ${name}`;
export const reminderOf = (name) => `reminder of ${name}`;

export const configFor = (home) =>
  configOf([...HOMES, ...ROLES.slice(1)], { Pay: home, Remind: home, Other: home, Order: 'sender', Receipt: 'ledger' });

const note = ({ body }, ctx) => void (ctx.state = [...(ctx.state ?? []), body.name]);

export class Context {
  /** The endpoint of the role `home`. Every other role is named as its endpoint is. */
  home = HOMES[0];
  /** Whether the home fails payments and reminders. */
  isBroken = false;
  /** By role. */
  stores = {};
  nodes = {};
  world;
  relaysTo;

  constructor(world, { stores, relaysTo }) {
    this.world = world;
    this.relaysTo = relaysTo;
    for (const role of ROLES) this.replaceStore(role, stores[role] ?? 'built-in', role);
  }

  /** The role's next node gets a new, empty aggregate. */
  replaceStore(role, kind, name) {
    this.stores[role] = newStore(this.world, kind, name);
  }

  /** The name of everything that has been applied, as often as it has been. */
  get applied() {
    return ['home', 'spare', 'ledger'].flatMap((role) => this.appliedBy(role));
  }

  appliedBy(role) {
    return this.stores[role].stateOf(KEY) ?? [];
  }

  endpointOf(role) {
    return role === 'home' ? this.home : role;
  }

  /** Starts a node for each of these roles that has none. */
  async start(roles = ROLES) {
    for (const role of roles.filter((one) => !this.nodes[one]?.alive))
      this.nodes[role] = await this.world.startNode({
        endpoint: this.endpointOf(role),
        aggregate: this.stores[role].aggregate,
        handlers: this.handlersOf(role),
        retry: { attempts: 1 },
      });
  }

  handlersOf(role) {
    const apply = (command, ctx) => {
      if (role === 'home' && this.isBroken) throw new Error('broken');
      note(command, ctx);
    };
    const Pay = (command, ctx) => {
      const { name, remindMs: afterMs } = command.body;
      apply(command, ctx);
      ctx.send('Receipt', KEY, { name: receiptOf(name) });
      if (!afterMs) return;
      const reminder = { name: reminderOf(name) };
      // Reminders are routed to the home, which would not have the token of a timer that the spare had set.
      if (role === 'home') ctx.schedule(name, 'Remind', reminder, { afterMs });
      else ctx.send('Remind', KEY, reminder, { afterMs });
    };
    return {
      home: { Pay, Remind: apply, Other() {} },
      sender: { Order: ({ body }, ctx) => ctx.send('Pay', KEY, body) },
      ledger: { Receipt: note },
      spare: { Pay },
      relay: { Pay: (_command, ctx) => ctx.forward(this.endpointOf(this.relaysTo)) },
    }[role];
  }
}
