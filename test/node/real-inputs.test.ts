import { message, Rejected } from 'laneway/node';
import { testContext } from 'laneway/testing';
import * as z from 'zod';
import { describeThrown } from '../../lib/node/retry/thrown';

const config = {
  name: 'shop',
  endpoints: { eu: {}, rest: {} },
  routes: [
    { type: 'Work', when: { region: ['eu'] }, to: 'eu' },
    { type: 'Work', to: 'rest' },
  ],
};
const throwing = (error) =>
  testContext({
    config,
    nodes: [{ endpoint: 'rest', retry: { attempts: 1 }, handlers: { Work: () => Promise.reject(error) } }],
  });

it('a body that begins with a byte order mark is routed, checked and parsed, and its text is unchanged', async () => {
  const messages = { Work: message(z.object({ region: z.string() })) };
  const nodes = ['eu', 'rest'].map((endpoint) => ({
    ...{ endpoint, messages },
    handlers: { Work: ({ body, raw }) => ({ endpoint, body, raw }) },
  }));
  const shop = await testContext({ config, nodes });
  const raw = '\ufeff{"region":"eu"}';
  expect(await shop.request('Work', 'k', undefined, { raw })).toMatchObject({
    value: { endpoint: 'eu', body: { region: 'eu' }, raw },
  });
});

describe('an error from a second copy of the package', () => {
  let second;
  beforeAll(() =>
    jest.isolateModules(
      () => void (second = { ...jest.requireActual('laneway/node'), ...jest.requireActual('laneway/client') }),
    ),
  );

  it('rejects its command', async () => {
    expect(second.Rejected).not.toBe(Rejected);
    const shop = await throwing(new second.Rejected('no'));
    expect(await shop.request('Work', 'k')).toMatchObject({ status: 'rejected', reason: 'no' });
  });

  it('is an instance of its own class here, and of no other', () => {
    const first = { ...jest.requireActual('laneway/node'), ...jest.requireActual('laneway/client') };
    const names = ['Rejected', 'Unavailable', 'RetryLater', 'Conflict', 'InvalidMessage', 'NotSent'];
    const classesOf = (name) => names.filter((one) => new second[name]('why', { afterMs: 1 }) instanceof first[one]);
    expect(names.map(classesOf)).toEqual(names.map((name) => [name]));
  });

  it("is not taken for a user's subclass, nor is a user's own class of that name taken for it", () => {
    class Overdrawn extends Rejected {}
    const namesake = Object.assign(new Error('mine'), { name: 'Rejected' });
    expect([new Overdrawn() instanceof Overdrawn, new Overdrawn() instanceof second.Rejected]).toEqual([true, true]);
    expect([new second.Rejected() instanceof Overdrawn, namesake instanceof Rejected]).toEqual([false, false]);
  });
});

describe("a failure's reason", () => {
  const refused = Object.assign(new Error('connect ECONNREFUSED 127.0.0.1:1'), { code: 'ECONNREFUSED' });
  const circular = new Error('round');
  circular.cause = circular;

  it.each([
    ['AggregateError: connect ECONNREFUSED 127.0.0.1:1', new AggregateError([refused], '')],
    [
      'TypeError: fetch failed; caused by: connect ECONNREFUSED 127.0.0.1:1',
      new TypeError('fetch failed', { cause: refused }),
    ],
    ['Error: the socket hung up (ECONNRESET)', Object.assign(new Error('the socket hung up'), { code: 'ECONNRESET' })],
    ['Error: cannot pay: no card', new Error('cannot pay: no card', { cause: new Error('no card') })],
    ['Error: round', circular],
  ])('is "%s"', (text, error) => {
    expect(describeThrown(error).text).toBe(text);
  });

  it('is found by what only a cause says', async () => {
    const shop = await throwing(new AggregateError([new Error('EACCES')], ''));
    await shop.request('Work', 'k');
    expect(await shop.failures({ error: 'EACCES' })).toHaveLength(1);
  });
});
