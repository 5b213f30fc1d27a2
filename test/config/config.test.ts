import { parseConfig } from '../../lib/config/parse';
import { LIMITS } from '../../lib/protocol/limits';

const BASE = { name: 'bank', endpoints: { accounts: {} } };
const routes = (count) => Array.from({ length: count }, (_, n) => ({ type: `T${n}`, to: 'accounts' }));

function problemsOf(config) {
  try {
    parseConfig(config);
    return [];
  } catch (error) {
    return error.message
      .split('\n')
      .slice(1)
      .map((line) => line.trim());
  }
}

describe('a config', () => {
  it('gets its defaults, and is the same when it is parsed again', () => {
    const config = parseConfig({ ...BASE, endpoints: { accounts: {}, legacy: { external: true } } });
    expect(config).toMatchObject({
      routers: 2,
      forwarding: 'auto',
      sleepAfterSeconds: 20,
      routes: [],
      endpoints: { accounts: { lanes: 16 }, legacy: { lanes: 1 } },
    });
    expect(parseConfig(config)).toEqual(config);
  });

  it('has all its problems reported at once, each with the way out', () => {
    const config = {
      name: 'my bank',
      endpoints: { accounts: { lane: 4 }, reports: { lanes: '4' } },
      routes: [
        { type: 'A*B', to: 'acounts' },
        { type: 'A', when: { region: 'eu' }, to: 'reports' },
      ],
      subscriptions: { Deposited: ['report'] },
      forwardng: 'parallel',
    };
    expect(problemsOf(config).sort()).toEqual([
      '"forwardng" is not a setting; did you mean "forwarding"?',
      'endpoints.accounts: "lane" is not a setting; did you mean "lanes"?',
      'endpoints.reports.lanes: is "4"; it must be a whole number from 1 to 256',
      expect.stringMatching(/^name: must start with a letter/),
      'routes[0].to: "acounts" is not an endpoint; did you mean "accounts"?',
      expect.stringMatching(/^routes\[0\]\.type: .*single "\*"/),
      expect.stringMatching(/^routes\[1\]\.when\.region: .*\["eu"\]/),
      'subscriptions.Deposited[0]: "report" is not an endpoint; did you mean "reports"?',
    ]);
  });

  it.each([undefined, null, [], 'bank', {}])('that is %j is refused in words', (config) => {
    expect(problemsOf(config)[0]).toMatch(/it must be/);
  });

  it.each([
    ['routes', (more) => ({ routes: routes(LIMITS.routes + more) })],
    ['lanes of an endpoint', (more) => ({ endpoints: { a: { lanes: LIMITS.lanesPerEndpoint + more } } })],
    [
      'lanes in all',
      (more) => ({
        endpoints: Object.fromEntries([256, 256, 256, 255, 1 + more].map((lanes, n) => [`e${n}`, { lanes }])),
      }),
    ],
    [
      'endpoints',
      (more) => ({ endpoints: Object.fromEntries(routes(LIMITS.endpoints + more).map(({ type }) => [type, {}])) }),
    ],
    ['keys in a spread', (more) => ({ endpoints: { a: { lanes: 4, spread: [[...'abcde'].slice(0, 4 + more)] } } })],
  ])('may reach the limit on %s, and not pass it', (_what, fields) => {
    expect([0, 1].map((more) => problemsOf({ ...BASE, ...fields(more) }).length)).toEqual([0, 1]);
  });

  it('is refused for a type with something unseen at an end, and not for spaces within one', () => {
    const types = [' Deposit ', 'Deposit\u200b', 'Order* ', 'Object Created', 'EC2 *'];
    const config = {
      ...BASE,
      routes: types.map((type) => ({ type, to: 'accounts' })),
      subscriptions: { 'Paid\n': [] },
    };
    expect(problemsOf(config)).toEqual([
      expect.stringMatching(/^routes\[0\]\.type: " Deposit " has spaces/),
      expect.stringMatching(/^routes\[1\].*U\+200B/),
      expect.stringMatching(/^routes\[2\].*has spaces/),
      expect.stringMatching(/^subscriptions.*U\+000A/),
    ]);
  });

  it('that is far too large is refused with one line', () => {
    expect(problemsOf({ ...BASE, routes: routes(100_000) })).toEqual([expect.stringMatching(/split the context/)]);
  });
});
