// Endpoints whose code changes with every node that starts, so that a deploy can come between any two copies of a command.
import type { Command, Context } from '../../lib/node/options';
import { apply, type Body } from './bank';
import { GATES, RELAY, SIDING } from './plan';
import type { Simulation } from './simulation';

/** A node that passes each Relay on to a later gate, perhaps in a fork, or sends its Credit. It has one of two aggregates, or none. */
export function gateNode({ random, ledger, coverage, report }: Simulation, endpoint: string) {
  const name = random.pick([undefined, undefined, endpoint, `${endpoint}-renamed`]);
  const next = random.pick([undefined, ...GATES.slice(GATES.indexOf(endpoint) + 1)]);
  const forks = random.chance(0.3);
  function relay(command: Command<Body>, ctx: Context) {
    const { tag } = command.body;
    const duty = ledger.dutyOf(command);
    coverage.count('relays that run again', duty.completions > 0);
    if (name) {
      if (ctx.state?.includes(tag)) report('exact state', `${tag} changes the state of ${name} twice`);
      ctx.state = [...(ctx.state ?? []), tag];
    }
    if (next && forks) ctx.forward(SIDING);
    if (next) return ctx.forward(next);
    apply(command, ctx);
    duty.completions++;
  }
  return { aggregate: name ? { name } : undefined, handlers: { [RELAY]: relay } };
}

export const SIDING_NODE = { aggregate: undefined, handlers: { [RELAY]() {} } };
