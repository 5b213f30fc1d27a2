// Random trees of forks and subscriptions whose leaves all send the same, and a second copy after a deploy.
import { branchOfSend, choicesOf, forwardStep, othersAmong, subscriptionStep } from '../../lib/protocol/branch';
import { formatLineage, lineageOf } from '../../lib/protocol/id-lineage';
import { LIMITS } from '../../lib/protocol/limits';
import { NO_BOOKKEEPING } from '../../lib/state/bookkeeping';
import { judge } from '../../lib/state/id-copies';
import { idEntries, shortHash, sightingsIn } from '../../lib/state/id-entries';
import { probeFor } from '../../lib/state/id-probe';
import { Random } from '../model/random';
import { range } from '../stories/kit';

const STEM = 's'.repeat(43);
const HANDLED = { ending: 'handled', forwardedTo: [], sent: [] };

/** Each of `legs` is the kind of choice that one message of the chain meets, and has the names to choose from. */
function sendsOf(legs, nameOf = (name) => name, bystanders = []) {
  let sends = [{ leaf: '', branch: '' }];
  for (const { kind, names } of legs) {
    const all = [...names.map(nameOf), ...bystanders];
    const stepTo = (to) =>
      kind === 'fork'
        ? forwardStep(all.map(shortHash), to)
        : subscriptionStep(to, false, othersAmong(all.filter((other) => other !== to)));
    sends = sends.flatMap(({ leaf, branch }) =>
      names.map((name) => ({ leaf: `${leaf} ${name}`, branch: branchOfSend(branch + stepTo(nameOf(name))).branch })),
    );
  }
  return sends;
}

/** The leaves whose sends a receiver applies. */
function receive(sends) {
  let ids = '';
  return sends.flatMap(({ leaf, branch }) => {
    const message = { id: STEM, branch, sentAt: 0, protocol: 2 };
    const probe = probeFor(message, NO_BOOKKEEPING);
    const sightings = sightingsIn(ids, probe);
    const { copy, isInDoubt } = judge(sightings);
    if (!copy || copy.claims) ids += idEntries(message, probe, copy ?? HANDLED);
    return copy ? [] : isInDoubt ? 'parked' : leaf;
  });
}

it('each leaf counts once, whichever of its copies is lost or first, if a way is renamed and another added', () => {
  for (const seed of range(300)) {
    const random = new Random(seed);
    const legs = range(random.int(1, 3)).map((at) => ({
      kind: random.pick(['fork', 'event']),
      names: range(random.int(1, 3)).map((number) => `e${at}${number}`),
    }));
    const renamed = random.pick(legs.flatMap(({ names }) => names));
    const first = sendsOf(legs);
    const second = sendsOf(legs, (name) => (name === renamed ? 'heir' : name), random.pick([[], ['bystander']]));
    const copies = first.flatMap((one, at) => random.pick([[one], [second[at]], [one, second[at]], [one, one]]));
    const shuffled = copies.map((copy) => ({ ...copy, at: random.next() })).sort((a, b) => a.at - b.at);
    expect({ seed, applied: receive(shuffled).sort() }).toEqual({
      seed,
      applied: first.map(({ leaf }) => leaf).sort(),
    });
  }
});

it('an id keeps its limit in a chain with no end, of events and forks to as many endpoints as there can be', () => {
  const all = range(LIMITS.endpoints).map((number) => `endpoint-${number}`);
  const forks = range(LIMITS.forwards).map((at) => forwardStep(all.map(shortHash), all[at]));
  const leg = subscriptionStep(all[0], false, othersAmong(all.slice(1))) + forks.join('');
  const branch = range(30).reduce((earlier) => branchOfSend(earlier + leg).branch, '');
  const lineage = { stem: STEM, origin: { sentAt: 1.8e12, spanMs: 1.2e9 }, choices: choicesOf(branch) };
  expect(lineageOf(formatLineage(lineage))).toEqual(lineage);
  expect(Math.max(branch.length, formatLineage(lineage).length)).toBeLessThan(LIMITS.idBytes * 0.7);
});

it('siblings count apart also once their parting is too far back to keep', () => {
  const after = (name, other) => {
    let [branch, names] = [subscriptionStep(name, false, othersAmong([other])), ''];
    for (let sends = 0; sends < 12; sends++) {
      const next = branchOfSend(branch);
      [branch, names] = [next.branch, names + (next.dropped ?? '')];
    }
    return { branch, names };
  };
  expect(after('b', 'c').branch).toBe('');
  expect(after('b', 'c')).toEqual(after('b', 'd'));
  expect(after('b', 'c')).not.toEqual(after('c', 'b'));
});
