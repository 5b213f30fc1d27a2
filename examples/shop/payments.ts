import type { NodeOptions } from 'laneway/node';
import { messages, type ShopMessages } from './messages';
import type { Provider } from './provider';

export type Payment = 'charged' | 'declined' | 'voiding' | 'voided';

export const payments = (provider: Provider): NodeOptions<ShopMessages, Payment> => ({
  endpoint: 'payments',
  messages,
  aggregate: { name: 'payment' },
  // A customer waits for a charge, so that gives up soon. Nobody waits for a void, and it must not be lost.
  retry: { byType: { Charge: { attempts: 4, backoffMs: 2000 }, Void: { attempts: 20, backoffMs: 30_000 } } },
  handlers: {
    async Charge({ key, body }, ctx) {
      ctx.state = await provider.charge(key, body, ctx.signal);
      if (ctx.state === 'charged') ctx.publish('Charged');
      else ctx.publish('ChargeFailed', { reason: 'the card was declined' });
    },
    async Void({ key }, ctx) {
      await provider.void(key, ctx.signal);
      ctx.state = 'voided';
    },
  },
  onExhausted({ type, key }, error, ctx) {
    // A void that fails for good is parked, for a person to look at.
    if (type !== 'Charge') throw error;
    ctx.state = 'voiding';
    ctx.publish('ChargeFailed', { reason: 'the payment could not be made' });
    // One of the failed calls may have charged the card all the same.
    ctx.send('Void', key);
  },
});
