import { RetryLater } from 'laneway/node';

/** A payment provider. Handlers run at least once, so it makes one charge for an order however often it is asked. */
export interface Provider {
  charge(order: string, payment: { card: string; cents: number }, signal: AbortSignal): Promise<'charged' | 'declined'>;
  /** Takes back the order's charge, if there is one. */
  void(order: string, signal: AbortSignal): Promise<void>;
}

const PAYMENT_REQUIRED = 402;
const NOT_FOUND = 404;

/** A provider that takes `PUT` and `DELETE` at `URL/charges/ORDER`. Put your own provider's client in its place. */
export function httpProvider(url: string): Provider {
  /** Returns whether the answer is a success. Throws unless it is that, or the refusal that the caller expects. */
  async function call(order: string, request: RequestInit, refusal: number): Promise<boolean> {
    const { ok, status, headers, body } = await fetch(`${url}/charges/${encodeURIComponent(order)}`, request);
    await body?.cancel();
    if (ok || status === refusal) return ok;
    const why = `the provider answered ${status}`;
    const seconds = Number(headers.get('Retry-After'));
    throw seconds > 0 ? new RetryLater(why, { afterMs: seconds * 1000 }) : new Error(why);
  }

  return {
    async charge(order, payment, signal) {
      const headers = { 'Content-Type': 'application/json' };
      const request = { method: 'PUT', headers, body: JSON.stringify(payment), signal };
      return (await call(order, request, PAYMENT_REQUIRED)) ? 'charged' : 'declined';
    },
    async void(order, signal) {
      await call(order, { method: 'DELETE', signal }, NOT_FOUND);
    },
  };
}
