import { park } from '../../lib/admin/park';
import { Rejected, RetryLater, Unavailable } from '../../lib/node/errors';
import { checkOptions } from '../../lib/node/options-schema';
import { HOUR_MS, ownStore, warnings } from '../faults/kit';
import { retryAll, statuses } from './failing';
import { keysOf, log, LOGGING, OPERATOR, sendEach, story } from './kit';

const throwing = (error) => () => {
  throw error;
};
const callsOf = (world, type) => world.calls.filter((call) => call.type === type);
const gaps = (calls) => calls.slice(1).map(({ startedAt }, index) => startedAt - calls[index].endedAt);

describe('retry settings for one type', () => {
  it("take the place of the node's, which fill in what they leave out", async () => {
    const fail = throwing(new Error('no'));
    const retry = { attempts: 2, backoffMs: 100, byType: { Long: { attempts: 4 }, Slow: { backoffMs: 3000 } } };
    const world = await story([{ retry, handlers: { Long: fail, Slow: fail, Plain: fail } }]);
    for (const type of ['Long', 'Slow', 'Plain']) await world.send(type, type);
    await world.untilIdle();
    const waits = (type) => gaps(callsOf(world, type)).map((ms) => Math.round(ms / 100) * 100);
    expect(['Long', 'Slow', 'Plain'].map(waits)).toEqual([[100, 200, 400], [3000], [100]]);
  });

  it('are checked, and a type with no handler is warned of', async () => {
    const options = { endpoint: 'a', handlers: {}, onExhausted: 1, retry: { byType: { Work: { atempts: 2 } } } };
    expect(() => checkOptions(options)).toThrow(/onExhausted: is 1[^]*byType\.Work: .*did you mean "attempts"/);
    const world = await story([{ ...LOGGING, retry: { byType: { Wrok: { attempts: 2 } } } }]);
    expect(warnings(world)).toEqual([expect.stringMatching(/"Wrok".*did you mean "Work"/)]);
  });
});

describe('a handler that names its wait', () => {
  const limited = (afterMs) => ({
    ...LOGGING,
    handlers: {
      Work: log,
      Call(command, ctx) {
        if (command.attempt === 1) throw new RetryLater('too many requests', { afterMs });
        log(command, ctx);
      },
    },
  });

  it('is called again after that long, and holds only its own key', async () => {
    const world = await story([limited(30_000)]);
    await world.send('Call', 'k', { n: 0 });
    await world.send('Work', 'k', { n: 1 });
    expect(await world.request('Work', 'other', { n: 0 })).toMatchObject({ status: 'handled' });
    await world.untilIdle();
    expect(gaps(callsOf(world, 'Call'))[0] / 1000).toBeCloseTo(30, 0);
    expect(world.inspect.state('log', 'k')).toEqual([0, 1]);
  });

  it.each(['stop', 'crash'])("is not called early by the next node, after its own node's %s", async (end) => {
    const world = await story([limited(40_000), limited(40_000)]);
    await world.send('Call', 'k', { n: 0 });
    await world.advance(5000);
    await world.ownerOf('a', 'k')[end]();
    await world.untilIdle();
    expect(world.calls.map(({ attempt }) => attempt)).toEqual([1, 2]);
    expect(gaps(world.calls)[0] / 1000).toBeCloseTo(40, 0);
  });

  it('for many keys at once is not taken for an outage', async () => {
    const world = await story([limited(10_000)]);
    await sendEach(world, keysOf(20), 1, { type: 'Call' });
    await world.advance(8000);
    expect([world.calls.length, world.nodes[0].health().outage]).toEqual([20, []]);
  });

  it('can be parked by an operator meanwhile, without onExhausted', async () => {
    const world = await story([{ ...limited(HOUR_MS), onExhausted() {} }]);
    await world.send('Call', 'k', { n: 0 });
    await world.advance(5000);
    await world.run(park(world.ports, OPERATOR, { key: 'k' }));
    await world.untilIdle();
    expect(statuses(world, 'k')).toEqual(['failed']);
  });

  it('waits for an hour at most, and is told of a wait that is no number', () => {
    const waits = [-5, HOUR_MS, HOUR_MS + 1].map((afterMs) => new RetryLater('', { afterMs }).afterMs);
    expect(waits).toEqual([0, HOUR_MS, HOUR_MS]);
    expect(() => new RetryLater('', { afterMs: NaN })).toThrow(/afterMs is NaN/);
    expect(() => new RetryLater('', { afterMs: '5' })).toThrow(/afterMs is text/);
    expect(() => new RetryLater('')).toThrow(/afterMs is undefined/);
  });
});

describe('onExhausted', () => {
  function compensate({ attempt }, error, ctx) {
    ctx.state = [...(ctx.state ?? []), `${error.message} at ${attempt}`];
    ctx.send('Work', 'told', { n: 0 });
    return 'gave up';
  }
  const charging = (Charge, more = {}) => ({
    ...LOGGING,
    retry: { attempts: 3, backoffMs: 50 },
    handlers: { Work: log, Charge },
    onExhausted: compensate,
    ...more,
  });
  const declined = throwing(new Error('declined'));

  it('that returns has the command handled, with its state, its sends and its value, and the key goes on', async () => {
    const world = await story([charging((command, ctx) => (log(command, ctx), declined()))]);
    for (let copy = 0; copy < 2; copy++) {
      const answer = await world.request('Charge', 'k', { n: 0 }, { id: 'same' });
      expect(answer).toMatchObject({ status: 'handled', value: 'gave up' });
    }
    await world.send('Work', 'k', { n: 1 });
    await world.untilIdle();
    expect(['k', 'told'].map((key) => world.inspect.state('log', key))).toEqual([['declined at 3', 1], [0]]);
    expect(world.inspect.parked()).toEqual([]);
  });

  it('gets an Error whatever was thrown, and after a timeout', async () => {
    const Charge = ({ key }, _ctx, process) => (key === 'slow' ? process.sleep(600) : Promise.reject('text'));
    const world = await story([charging(Charge, { handlerTimeoutMs: 500 })]);
    await sendEach(world, ['slow', 'text'], 1, { type: 'Charge' });
    await world.untilIdle();
    expect(world.inspect.state('log', 'text')).toEqual(['text at 3']);
    expect(world.inspect.state('log', 'slow')).toEqual([expect.stringMatching(/took over 500 ms/)]);
  });

  it.each([
    [(error) => error, 'Error: declined'],
    [() => new Unavailable('down'), 'Unavailable: down (in onExhausted, after Error: declined)'],
  ])('that throws leaves no trace, and runs again after a retry of what it parked', async (errorFor, parkedWith) => {
    let isFixed = false;
    const onExhausted = (command, error, ctx) => {
      compensate(command, error, ctx);
      if (!isFixed) throw errorFor(error);
    };
    const world = await story([charging(declined, { onExhausted })]);
    expect(await world.request('Charge', 'k')).toMatchObject({ status: 'parked' });
    expect(world.inspect.parked()).toMatchObject([{ error: parkedWith, attempts: 3 }]);
    isFixed = true;
    await retryAll(world);
    expect(['k', 'told'].map((key) => world.inspect.state('log', key))).toEqual([['declined at 6'], [0]]);
  });

  it('can refuse the command', async () => {
    const world = await story([charging(declined, { onExhausted: throwing(new Rejected('no card')) })]);
    expect(await world.request('Charge', 'k')).toMatchObject({ status: 'rejected', reason: 'no card' });
  });

  it.each([
    ['state that cannot be stored', (_command, ctx) => void (ctx.state = new Map()), {}, /^Unstorable/],
    ['a store that fails', log, { aggregate: { ...ownStore().aggregate, save: declined } }, /^Error: declined$/],
  ])('is not called for %s', async (_what, Charge, more, error) => {
    const onExhausted = jest.fn();
    const world = await story([charging(Charge, { ...more, onExhausted })]);
    await world.request('Charge', 'k', { n: 0 });
    expect(world.inspect.parked()).toMatchObject([{ error: expect.stringMatching(error) }]);
    expect(onExhausted).not.toHaveBeenCalled();
  });

  it.each([
    ['one that its handler declares', new Unavailable('down'), ['k']],
    ['many keys that fail together', new Error('declined'), keysOf(12)],
  ])('is not called in an outage: %s', async (_what, error, keys) => {
    const world = await story([charging(throwing(error))]);
    await sendEach(world, keys, 1, { type: 'Charge' });
    await world.advance(30_000);
    expect([world.inspect.state('log', 'told'), world.nodes[0].health().outage]).toEqual([undefined, ['Charge']]);
  });

  it.each(['its handler', 'onExhausted'])('leaves a command to be parked when %s crashes nodes', async (culprit) => {
    const crash = () => (world.nodes.at(-1).crash(), new Promise(() => {}));
    const node = culprit === 'onExhausted' ? charging(declined, { onExhausted: crash }) : charging(crash);
    const world = await story([node]);
    await world.send('Charge', 'k');
    while (world.inspect.parked().length === 0 && world.nodes.length < 10) {
      await world.until(() => !world.nodes.at(-1).alive || world.inspect.parked().length > 0);
      if (!world.nodes.at(-1).alive) await world.startNode({ endpoint: 'a', ...node });
    }
    expect(world.inspect.parked()[0].error).toMatch(
      `NodeCrashed: its node crashed or hung each time that ${culprit} ran`,
    );
    expect(world.nodes.length - 1).toBeLessThanOrEqual(6);
  });
});
