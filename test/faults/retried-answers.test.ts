import { retry } from '../../lib/admin/retry';
import { NonRetryableError } from '../../lib/node/errors';
import { OPERATOR } from '../stories/kit';
import { Count, defaultWorld, routing } from './kit';

const { config } = routing();
const aggregate = { name: 'n' };

async function statusAfterRetry(world, id) {
  await world.run(retry(world.ports, OPERATOR, {}));
  await world.advance(5000);
  expect([world.inspect.state('n', 'k'), world.inspect.parked()]).toEqual([1, []]);
  return (await world.withClient((client) => client.result('k', id))).status;
}

describe('a result no longer says that a command is parked once it has been retried', () => {
  it('if it had no route, and only a repeat that SQS dropped has asked', async () => {
    const unrouted = { ...config, routes: [{ type: 'Other', to: 'a' }] };
    const world = await defaultWorld([{ aggregate, handlers: { Count } }], { config: unrouted });
    await world.send('Count', 'k', {}, { id: 'x' });
    await world.until(() => world.inspect.parked().length);
    await world.deploy({ name: 'faults', ...config });
    await world.advance(20_000);
    expect(await world.request('Count', 'k', {}, { id: 'x' })).toMatchObject({ status: 'parked' });

    expect(await statusAfterRetry(world, 'x')).toBe('applied');
  });

  it('if its handler has forwarded it to an endpoint that has yet to answer', async () => {
    const Pay = jest.fn((command, ctx) => Count(command, ctx) && ctx.forward('b'));
    Pay.mockImplementationOnce(() => Promise.reject(new NonRetryableError('Broken', 'it is broken')));
    const world = await defaultWorld([{ aggregate, handlers: { Pay } }], { config });
    const { id, status } = await world.request('Pay', 'k');
    expect(status).toBe('parked');

    expect(await statusAfterRetry(world, id)).toBe('unknown');
    await world.startNode({ endpoint: 'b', handlers: { Pay: () => 'paid' } });
    const answer = await world.withClient((client) => client.result('k', id, { timeoutMs: 20_000 }));
    expect(answer).toMatchObject({ status: 'handled', value: 'paid' });
  });
});
