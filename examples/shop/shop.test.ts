import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { describe, expect, it, jest } from '@jest/globals';
import { testContext } from 'laneway/testing';
import config from './laneway.json';
import { messages } from './messages';
import { orders, TIME_TO_PAY_MS } from './orders';
import { payments } from './payments';
import { httpProvider, type Provider } from './provider';
import { stock } from './stock';

const DAY_MS = 86_400_000;

const workingProvider = () => ({
  charge: jest.fn<Provider['charge']>().mockResolvedValue('charged'),
  void: jest.fn<Provider['void']>().mockResolvedValue(),
});

/** A shop that had three teapots, of which `order-1` has reserved two. */
async function shopWithOrder(provider: Provider = workingProvider()) {
  const nodes = [orders, stock, payments(provider)];
  const shop = await testContext({ config, messages, nodes, startAt: new Date('2030-03-15T12:00Z') });
  await shop.send('Restock', 'teapot', { quantity: 3 });
  await shop.send('Place', 'order-1', { product: 'teapot', quantity: 2, cents: 5000 });
  await shop.settle();
  return shop;
}

describe('a product', () => {
  it('shows what is available and reserved, after all that was sent before the query', async () => {
    const shop = await shopWithOrder();
    await shop.send('Restock', 'teapot', { quantity: 4 });
    expect(await shop.query('Availability', 'teapot')).toMatchObject({ value: { available: 5, reserved: 2 } });
  });
});

describe('an order', () => {
  it('that is paid in time keeps its teapots, and never expires', async () => {
    const shop = await shopWithOrder();
    await shop.advance(TIME_TO_PAY_MS - 1);
    await shop.send('Pay', 'order-1', { card: 'good' });
    await shop.advance(DAY_MS);
    expect(await shop.state('order', 'order-1')).toMatchObject({ status: 'paid' });
    expect(await shop.state('stock', 'teapot')).toEqual({ available: 1, reservations: [] });
  });

  it('that is not paid in 15 minutes gives its teapots back, and can no longer be paid', async () => {
    const shop = await shopWithOrder();
    await shop.advance(TIME_TO_PAY_MS);
    expect(await shop.state('stock', 'teapot')).toEqual({ available: 3, reservations: [] });
    const answer = await shop.request('Pay', 'order-1', { card: 'good' });
    expect(answer).toMatchObject({ status: 'rejected', reason: 'this order is cancelled' });
  });

  it('for more than is left is cancelled, with its timer', async () => {
    const shop = await shopWithOrder();
    await shop.request('Place', 'order-2', { product: 'teapot', quantity: 2, cents: 5000 });
    expect(await shop.state('order', 'order-2')).toMatchObject({ reason: 'the product is sold out' });
    expect(await shop.timers({ name: 'payment' })).toMatchObject([{ key: 'order-1' }]);
  });
});

describe('a payment', () => {
  async function payWith(provider: Provider) {
    const shop = await shopWithOrder(provider);
    await shop.send('Pay', 'order-1', { card: 'any' });
    await shop.settle();
    return shop;
  }

  it('that is declined cancels its order', async () => {
    const shop = await payWith({ ...workingProvider(), charge: async () => 'declined' });
    expect(await shop.state('order', 'order-1')).toMatchObject({ reason: 'the card was declined' });
  });

  it('that fails each time is voided, and its order gives its teapots back', async () => {
    const provider = workingProvider();
    provider.charge.mockRejectedValue(new Error('the provider answered 500'));
    const shop = await payWith(provider);
    expect(provider.charge).toHaveBeenCalledTimes(4);
    expect(await shop.state('payment', 'order-1')).toBe('voided');
    expect(await shop.state('order', 'order-1')).toMatchObject({ reason: 'the payment could not be made' });
    expect(await shop.state('stock', 'teapot')).toMatchObject({ available: 3 });
    expect(await shop.failures()).toEqual([]);
  });

  it('that cannot be voided either is parked, until an operator retries it', async () => {
    const provider = workingProvider();
    for (const call of [provider.charge, provider.void]) call.mockRejectedValue(new Error('the provider answered 500'));
    const shop = await payWith(provider);
    expect(await shop.failures()).toMatchObject([{ type: 'Void', key: 'order-1', attempts: 20 }]);
    provider.void.mockResolvedValue();
    await shop.retry({ type: 'Void' });
    expect(await shop.state('payment', 'order-1')).toBe('voided');
  });

  it('waits for as long as the provider asks', async () => {
    const statuses = [429, 201];
    const server = createServer((_request, response) => {
      response.writeHead(statuses.shift() ?? 500, { 'Retry-After': '120', Connection: 'close' }).end();
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const { port } = server.address() as AddressInfo;
    const shop = await payWith(httpProvider(`http://127.0.0.1:${port}`)).finally(() => server.close());
    const [charge] = shop.sent({ type: 'Charge' });
    expect(shop.published({ type: 'Charged' })).toMatchObject([{ sentAt: Number(charge?.sentAt) + 120_000 }]);
  });
});

describe('a product that runs low', () => {
  it('is reported each night at two in Paris, also when the clocks change', async () => {
    const shop = await shopWithOrder();
    await shop.send('Pay', 'order-1', { card: 'good' });
    await shop.advance(30 * DAY_MS);
    const times = shop.published({ type: 'StockLow' }).map(({ sentAt }) => new Date(sentAt).toISOString());
    expect(times).toHaveLength(30);
    expect([times[0], times[29]]).toEqual(['2030-03-16T01:00:00.000Z', '2030-04-14T00:00:00.000Z']);
  });
});
