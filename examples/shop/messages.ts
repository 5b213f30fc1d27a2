import { command, event, query } from 'laneway/client';
import * as z from 'zod';

const quantity = z.int().positive();
const cents = z.int().positive();
/** The provider's token for a card, and never its number. */
const card = z.string().min(1);

export const messages = {
  // The key of these is an order.
  Place: command(z.object({ product: z.string().min(1), quantity, cents })),
  Pay: command(z.object({ card })),
  Expire: command(),
  Charge: command(z.object({ card, cents })),
  Void: command(),
  Reserved: event(),
  SoldOut: event(),
  Charged: event(),
  ChargeFailed: event<{ reason: string }>(),

  // The key of these is a product.
  Restock: command(z.object({ quantity })),
  Reserve: command<{ order: string; quantity: number }>(),
  Release: command<{ order: string }>(),
  CountStock: command(),
  Availability: query().returns<{ available: number; reserved: number }>(),
  OrderPaid: event<{ order: string }>(),
  StockLow: event<{ available: number }>(),
};

export type ShopMessages = typeof messages;
