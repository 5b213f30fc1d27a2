/** What must come of the messages that have been sent, and each way in which a run has fallen short of that. */
export class Ledger {
  readonly problems = [];
  private readonly states = new Map();
  private readonly unsendable = new Map();

  constructor(private readonly worlds) {}

  /** Each outcome is a context, an aggregate, and the name that the key's state there must gain. */
  expect(key, outcomes) {
    for (const [context, aggregate, name] of outcomes) {
      const place = JSON.stringify([context, aggregate, key]);
      this.states.set(place, [...(this.states.get(place) ?? []), name]);
    }
  }

  expectParked(raw, reason) {
    this.unsendable.set(raw, reason);
  }

  /** `above` is who owns the parent of the span that the handler runs in. */
  checkTrace({ type, body, attempt }, above) {
    const right = body.sender ? `the handler of ${body.sender}` : `the caller of ${body.caller ?? body.name}`;
    if (above !== right) this.problems.push(`trace: attempt ${attempt} of ${type} ${body.name} ran under ${above}`);
  }

  /** Before anything is retried: what is unroutable is what a source could not send, and all of that. */
  checkUnroutable() {
    const found = new Set();
    for (const [context, world] of Object.entries(this.worlds)) {
      for (const { message, error = '' } of world.inspect.parked()) {
        if (this.unsendable.get(message.raw)?.test(error)) found.add(message.raw);
        else if (error.startsWith('Unroutable')) this.problems.push(`parked: in ${context}, ${message.raw}: ${error}`);
      }
    }
    for (const [raw, reason] of this.unsendable)
      if (!found.has(raw)) this.problems.push(`not parked: ${raw}, as ${reason}`);
  }

  checkStates() {
    for (const [place, names] of this.states) {
      const [context, aggregate, key] = JSON.parse(place);
      const surplus = new Map();
      for (const name of names) surplus.set(name, (surplus.get(name) ?? 0) - 1);
      for (const name of this.worlds[context].inspect.state(aggregate, key) ?? [])
        surplus.set(name, (surplus.get(name) ?? 0) + 1);
      for (const [name, count] of surplus)
        if (count !== 0) this.problems.push(`${count < 0 ? 'lost' : 'applied too often'}: ${name} in ${place}`);
    }
    for (const world of Object.values(this.worlds))
      this.problems.push(...world.refusals.map((refusal) => `refused by AWS: ${refusal}`));
  }
}
