import { setTimeout as sleep } from 'node:timers/promises';
import { Rejected } from 'laneway/node';
import { testNode } from 'laneway/testing';

const nodeWith = (middleware, Work = () => 'done') =>
  testNode({
    aggregate: { name: 'a' },
    middleware,
    handlers: { Work },
    queries: { Ask: () => 'answer' },
    onExhausted: () => 'undone',
  });
const fail = () => {
  throw new Error('broken');
};

describe('middleware', () => {
  it('runs around handlers, queries and onExhausted, the first outermost', async () => {
    const wrap = (name) => async (command, _ctx, next) => `${name}${command.isQuery ? '?' : ''}(${await next()})`;
    const node = nodeWith([wrap('a'), wrap('b')]);
    const calls = [
      node.handle('Work', 'k'),
      node.query('Ask', 'k'),
      node.handle('Work', 'k', {}, { exhaustedBy: new Error() }),
    ];
    expect((await Promise.all(calls)).map(({ value }) => value)).toEqual([
      'a(b(done))',
      'a?(b?(answer))',
      'a(b(undone))',
    ]);
  });

  it("has the handler's ctx, and can answer without it", async () => {
    const node = nodeWith([(_command, ctx) => (ctx.state = 'mine')], fail);
    expect(await node.handle('Work', 'k')).toMatchObject({ status: 'handled', value: 'mine' });
    expect(node.state('k')).toBe('mine');
  });

  it("can turn a handler's error into a refusal, or into a value", async () => {
    const refusing = (_command, _ctx, next) => next().catch(({ message }) => Promise.reject(new Rejected(message)));
    expect(await nodeWith([refusing], fail).handle('Work', 'k')).toMatchObject({
      status: 'rejected',
      reason: 'broken',
    });
    const forgiving = async (_command, _ctx, next) => {
      try {
        return await next();
      } catch {
        return 'forgiven';
      }
    };
    expect(await nodeWith([forgiving], fail).handle('Work', 'k')).toMatchObject({ value: 'forgiven' });
  });

  it("that forgets to await loses neither the handler's work nor its failure", async () => {
    const careless = [async (_command, _ctx, next) => void next()];
    const node = nodeWith(careless, async (_command, ctx) => (await sleep(5), (ctx.state = 'late')));
    expect(await node.handle('Work', 'k')).toMatchObject({ value: 'late' });
    expect(node.state('k')).toBe('late');
    await expect(nodeWith(careless, fail).handle('Work', 'k')).rejects.toThrow('broken');
  });

  it('that gives up early does not end the attempt while the handler runs', async () => {
    let hasEnded = false;
    const impatient = (_command, _ctx, next) => Promise.race([next(), Promise.reject(new Error('too slow'))]);
    const node = nodeWith([impatient], async () => (await sleep(5), (hasEnded = true)));
    await expect(node.handle('Work', 'k')).rejects.toThrow('too slow');
    expect(hasEnded).toBe(true);
  });

  it('cannot call the handler twice, and must be a list of functions', async () => {
    await expect(nodeWith([(_command, _ctx, next) => next().then(next)]).handle('Work', 'k')).rejects.toThrow(
      'next once',
    );
    expect(() => nodeWith(() => {})).toThrow('middleware: is a function; it must be a list');
  });
});
