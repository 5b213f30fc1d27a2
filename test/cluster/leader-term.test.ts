import { LeaderTerm } from '../../lib/cluster/leader-term';
import { termToClaim } from '../../lib/cluster/lease';
import { InvariantError } from '../../lib/platform/invariant';
import { TIMING } from '../../lib/protocol/timing';

const EVENTS = {
  write: (term) => term.beginWrite({ bindsForwarders: false }),
  newGeneration: (term) => term.beginWrite({ bindsForwarders: true }),
  stored: (term) => term.writeStored(),
  inDoubt: (term) => term.writeInDoubt(),
  end: (term) => term.end(),
};

function termAfter(events, leasedTerm = () => 7) {
  const term = new LeaderTerm(7, leasedTerm);
  for (const event of events.split(' ').filter(Boolean)) EVENTS[event](term);
  return term;
}

const POWERS = {
  elected: { leads: true, acts: false, knowsGeneration: false },
  certain: { leads: true, acts: true, knowsGeneration: true },
  uncertain: { leads: true, acts: true, knowsGeneration: false },
  ended: { leads: false, acts: false, knowsGeneration: false },
};

const powersOf = ({ leads, acts, knowsGeneration }) => ({ leads, acts, knowsGeneration });

describe("a leader's term", () => {
  it.each([
    ['', 'elected'],
    ['write inDoubt', 'elected'],
    ['write stored', 'certain'],
    ['write stored write', 'certain'],
    ['write stored newGeneration', 'uncertain'],
    ['write stored newGeneration stored', 'certain'],
    ['write stored write inDoubt', 'uncertain'],
    ['write stored write inDoubt write', 'uncertain'],
    ['write stored write inDoubt write stored', 'certain'],
    ['end', 'ended'],
    ['write end stored', 'ended'],
    ['write stored write end inDoubt', 'ended'],
  ])('after "%s" is %s', (events, state) => {
    const term = termAfter(events);
    expect(term.state).toBe(state);
    expect(powersOf(term)).toEqual(POWERS[state]);
  });

  it.each([undefined, 8])('has no powers while the router holds the lease in term %s', (leased) => {
    expect(powersOf(termAfter('write stored', () => leased))).toEqual(POWERS.ended);
  });

  it.each(['newGeneration', 'end write', 'end end'])('breaks an invariant with "%s"', (events) => {
    expect(() => termAfter(events)).toThrow(InvariantError);
  });
});

describe('a contender for the lease', () => {
  const lease = { holder: 'ash', leaderTerm: 7, renewedAt: 0 };
  const birch = (unchangedForMs, rank = 0) => ({ id: 'birch', rank, unchangedForMs });

  it('claims the next term only once the lease has run out', () => {
    expect(termToClaim(lease, birch(TIMING.leaderLeaseMs - 1))).toBeUndefined();
    expect(termToClaim(lease, birch(TIMING.leaderLeaseMs))).toBe(8);
  });

  it('claims a released lease at once, unless another standby comes first', () => {
    expect(termToClaim({ ...lease, released: true }, birch(0))).toBe(8);
    expect(termToClaim({ ...lease, released: true }, birch(0, 1))).toBeUndefined();
  });

  it('keeps the term of a lease that is its own', () => {
    expect(termToClaim({ ...lease, holder: 'birch' }, birch(0, 1))).toBe(7);
  });
});
