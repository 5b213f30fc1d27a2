import { Rejected, type Context, type NodeOptions } from 'laneway/node';
import { messages, type ShopMessages } from './messages';

export const TIME_TO_PAY_MS = 15 * 60_000;

export interface Order {
  readonly product: string;
  readonly cents: number;
  status: 'reserving' | 'unpaid' | 'paying' | 'paid' | 'cancelled';
  /** Why it was cancelled. */
  reason?: string;
}

type OrderContext = Context<Order, ShopMessages>;

export const orders: NodeOptions<ShopMessages, Order> = {
  endpoint: 'orders',
  messages,
  aggregate: { name: 'order' },
  handlers: {
    Place({ key, body: { product, quantity, cents } }, ctx) {
      if (ctx.state) throw new Rejected('this order has been placed already');
      ctx.state = { product, cents, status: 'reserving' };
      ctx.send('Reserve', product, { order: key, quantity });
      ctx.schedule('payment', 'Expire', {}, { afterMs: TIME_TO_PAY_MS });
    },
    Reserved(_event, ctx) {
      if (ctx.state?.status === 'reserving') ctx.state.status = 'unpaid';
    },
    Pay({ key, body: { card } }, ctx) {
      if (ctx.state?.status !== 'unpaid') throw new Rejected(`this order is ${ctx.state?.status ?? 'unknown'}`);
      ctx.state.status = 'paying';
      // From this commit on Expire cannot run, even if it is already queued behind this command.
      ctx.cancel('payment');
      ctx.send('Charge', key, { card, cents: ctx.state.cents });
    },
    Charged({ key }, ctx) {
      if (ctx.state?.status !== 'paying') return;
      ctx.state.status = 'paid';
      ctx.publish('OrderPaid', { order: key }, { key: ctx.state.product });
    },
    Expire: ({ key }, ctx) => cancel(key, 'it was not paid in time', ctx),
    SoldOut: ({ key }, ctx) => cancel(key, 'the product is sold out', ctx),
    ChargeFailed: ({ key, body }, ctx) => cancel(key, body.reason, ctx),
  },
};

function cancel(order: string, reason: string, ctx: OrderContext): void {
  if (!ctx.state || ctx.state.status === 'cancelled') return;
  ctx.state = { ...ctx.state, status: 'cancelled', reason };
  ctx.cancel('payment');
  // A command cannot overtake the Reserve that was sent before it, as an event could.
  ctx.send('Release', ctx.state.product, { order });
}
