import type { Context, NodeOptions } from 'laneway/node';
import { messages, type ShopMessages } from './messages';

const LOW_STOCK = 3;

export interface Stock {
  available: number;
  reservations: { readonly order: string; readonly quantity: number }[];
}

type StockContext = Context<Stock, ShopMessages>;

const stockOf = (ctx: StockContext) => (ctx.state ??= { available: 0, reservations: [] });

export const stock: NodeOptions<ShopMessages, Stock> = {
  endpoint: 'stock',
  messages,
  aggregate: { name: 'stock' },
  handlers: {
    Restock({ body: { quantity } }, ctx) {
      stockOf(ctx).available += quantity;
      // Setting a name again replaces its timer, so a product has one however often it is restocked.
      ctx.schedule('count', 'CountStock', {}, { cron: '0 2 * * *', timeZone: 'Europe/Paris' });
    },
    CountStock(_command, ctx) {
      const { available } = stockOf(ctx);
      if (available < LOW_STOCK) ctx.publish('StockLow', { available });
    },
    Reserve({ body: { order, quantity } }, ctx) {
      const product = stockOf(ctx);
      if (product.available < quantity) return ctx.publish('SoldOut', {}, { key: order });
      product.available -= quantity;
      product.reservations.push({ order, quantity });
      ctx.publish('Reserved', {}, { key: order });
    },
    Release({ body: { order } }, ctx) {
      stockOf(ctx).available += endReservation(order, ctx);
    },
    OrderPaid: ({ body: { order } }, ctx) => void endReservation(order, ctx),
  },
  queries: {
    Availability(_query, ctx) {
      const { available, reservations } = ctx.state ?? { available: 0, reservations: [] };
      return { available, reserved: reservations.reduce((sum, { quantity }) => sum + quantity, 0) };
    },
  },
};

/** Returns how many were reserved for the order. */
function endReservation(order: string, ctx: StockContext): number {
  const product = stockOf(ctx);
  const ended = product.reservations.find((one) => one.order === order);
  product.reservations = product.reservations.filter((one) => one !== ended);
  return ended?.quantity ?? 0;
}
