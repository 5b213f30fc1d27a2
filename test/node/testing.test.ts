import { message, Rejected } from 'laneway/node';
import { testNode } from 'laneway/testing';
import * as z from 'zod';

const node = () =>
  testNode({
    messages: {
      Deposit: message(z.object({ amount: z.number() })),
      Deposited: message(z.object({ amount: z.number() })),
    },
    aggregate: { name: 'account' },
    handlers: {
      Deposit({ body: { amount } }, ctx) {
        ctx.state = { balance: (ctx.state?.balance ?? 0) + amount };
        if (amount < 0) throw new Rejected('the amount must be positive');
        ctx.publish('Deposited', amount === 13 ? {} : { amount });
        ctx.send('Audit', 'the books', { amount });
        return ctx.state.balance;
      },
    },
  });

describe('testing handlers with no AWS', () => {
  it('gives the result, the state and what was sent', async () => {
    const bank = node();
    bank.setState('ada', { balance: 1 });
    expect(await bank.handle('Deposit', 'ada', { amount: 5 })).toMatchObject({
      status: 'handled',
      value: 6,
      published: [{ type: 'Deposited', key: 'ada', body: { amount: 5 } }],
      sent: [{ type: 'Audit', key: 'the books' }],
    });
    expect(bank.state('ada')).toEqual({ balance: 6 });
  });

  it('keeps no trace of a command that is rejected, does not fit, or publishes what does not fit', async () => {
    const bank = node();
    expect(await bank.handle('Deposit', 'ada', { amount: -1 })).toMatchObject({ status: 'rejected', published: [] });
    await expect(bank.handle('Deposit', 'ada', { amount: '1' })).rejects.toThrow(/Deposit \(body\.amount/);
    await expect(bank.handle('Deposit', 'ada', { amount: 13 })).rejects.toThrow(/Deposited \(body\.amount/);
    expect(bank.state('ada')).toBeUndefined();
  });
});

describe('by the rules of a node, a test node', () => {
  it('applies a repeated id once, and gives the first answer again', async () => {
    const bank = node();
    const deposit = (amount) => bank.handle('Deposit', 'ada', { amount }, { id: 'once' });
    await deposit(5);
    expect(await deposit(5)).toEqual({ status: 'handled', value: 5, published: [], sent: [], forwarded: [] });
    expect(bank.state('ada')).toEqual({ balance: 5 });
  });

  it("runs a key's commands in the order of the calls, awaited or not", async () => {
    const bank = node();
    await Promise.all([1, 2, 3].map((amount) => bank.handle('Deposit', 'ada', { amount })));
    expect(bank.state('ada')).toEqual({ balance: 6 });
  });

  it('fails a result that cannot be stored, unless nobody asks for it', async () => {
    const { handle } = testNode({ handlers: { Look: () => new Map() } });
    await expect(handle('Look', 'k')).rejects.toThrow(/the result is a Map/);
    expect(await handle('Look', 'k', {}, { reply: false })).toMatchObject({ status: 'handled' });
  });

  it('shows the handler the attempt that the test names', async () => {
    const { handle } = testNode({ handlers: { Look: ({ attempt }) => attempt } });
    expect((await handle('Look', 'k')).value).toBe(1);
    expect((await handle('Look', 'k', {}, { attempt: 4 })).value).toBe(4);
  });
});

describe('a test node', () => {
  const aggregate = { name: 'n', version: 2, migrate: (old) => old.euros * 100 };
  const handlers = {
    Add: (_command, ctx) => (ctx.state = (ctx.state ?? 0) + 1),
    Tell: ({ raw }, ctx) => ctx.publish('Told', undefined, { raw }),
  };

  it('answers `applied` to a request that repeats a send', async () => {
    const node = testNode({ aggregate, handlers });
    await node.handle('Add', 'k', {}, { id: 'x', reply: false });
    expect(await node.handle('Add', 'k', {}, { id: 'x' })).toMatchObject({ status: 'applied' });
  });

  it('never takes a command with no id for a repeat', async () => {
    const node = testNode({ aggregate, handlers });
    await node.handle('Add', 'k', {}, { id: 'command-2' });
    expect((await node.handle('Add', 'k')).value).toBe(2);
  });

  it('migrates state that is set with an older version, and no other', async () => {
    const node = testNode({ aggregate, handlers });
    node.setState('old', { euros: 3 }, { version: 1 });
    node.setState('new', 3);
    expect([(await node.handle('Add', 'old')).value, (await node.handle('Add', 'new')).value]).toEqual([301, 4]);
  });

  it.each(['{"n":12345678901234567890}', 'not JSON'])('keeps the text of an event that is %s', async (raw) => {
    const { published } = await testNode({ handlers }).handle('Tell', 'k', undefined, { raw });
    expect(published[0].raw).toBe(raw);
  });

  it('shows the timers that a handler sets and cancels, and when a delayed command is due', async () => {
    const at = Date.now() + 5000;
    const Plan = (_command, ctx) => {
      ctx.schedule('once', 'Add', { n: 1 }, { at });
      ctx.schedule('often', 'Add', {}, { everyMs: 1000 });
      ctx.cancel('old');
      ctx.send('Add', 'other', {}, { at });
    };
    expect(await testNode({ aggregate, handlers: { Plan } }).handle('Plan', 'k')).toMatchObject({
      scheduled: [{ name: 'once', type: 'Add', key: 'k', body: { n: 1 }, dueAt: at }, { repeat: { everyMs: 1000 } }],
      cancelled: ['old'],
      sent: [{ key: 'other', dueAt: at }],
    });
  });

  it('runs onExhausted in place of the handler, if it is given an error for it', async () => {
    const exhaustedBy = new Error('declined');
    const node = testNode({ aggregate, handlers, onExhausted: (_command, error) => error.message });
    expect((await node.handle('Add', 'k', {}, { exhaustedBy })).value).toBe('declined');
    await expect(testNode({ handlers }).handle('Add', 'k', {}, { exhaustedBy })).rejects.toThrow(/no onExhausted/);
  });

  it('refuses the options that a node refuses', () => {
    expect(() => testNode({ handlers, idWindowHours: 337 })).toThrow(/idWindowHours/);
  });
});

it('gives what a handler sends the same ids whenever the test runs', async () => {
  const idAt = async (now) => {
    const clock = jest.spyOn(Date, 'now').mockReturnValue(now);
    const node = testNode({ aggregate: { name: 'n' }, handlers: { Pay: (_command, ctx) => ctx.send('Fee', 'bank') } });
    const { sent } = await node.handle('Pay', 'k').finally(() => clock.mockRestore());
    return sent.map(({ id }) => id);
  };
  const first = await idAt(1e12);
  expect([first.length, await idAt(2e12)]).toEqual([1, first]);
});
