import { message } from 'laneway/client';
import * as z from 'zod';

const quantity = z.int().positive();
const cents = z.int().positive();
/** The provider's token for a card, and never its number. */
const card = z.string().min(1);

export const messages = {
  // The key of these is an order.
  Place: message(z.object({ product: z.string().min(1), quantity, cents })),
  Pay: message(z.object({ card })),
  Expire: message(),
  Charge: message(z.object({ card, cents })),
  Void: message(),
  Reserved: message(),
  SoldOut: message(),
  Charged: message(),
  ChargeFailed: message<{ reason: string }>(),

  // The key of these is a product.
  Restock: message(z.object({ quantity })),
  Reserve: message<{ order: string; quantity: number }>(),
  Release: message<{ order: string }>(),
  CountStock: message(),
  OrderPaid: message<{ order: string }>(),
  StockLow: message<{ available: number }>(),
};

export type ShopMessages = typeof messages;
