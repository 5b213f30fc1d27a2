import type { Ports } from '../platform/ports';
import { beginPayload, OUTLIVES_QUEUES_MS, readPayload } from '../platform/store/payloads';
import type { Bookkeeping } from '../protocol/bookkeeping';
import { STORED_OUTBOX, type Effect } from '../protocol/effects';
import { signalMessage } from '../protocol/entry';
import { own } from '../protocol/json';
import { toSqsId } from '../protocol/key';
import { STORED_MESSAGE } from '../protocol/message';
import type { Ingress } from './ingress';
import { deliverResult, reviseResult, writeRejection } from './results';

/** The effects of a stream's last commit. */
export async function readOutbox(ports: Ports, book: Bookkeeping, stream: string): Promise<readonly Effect[]> {
  const outbox = own(book.outbox, stream) ?? [];
  return typeof outbox === 'string' ? readPayload(ports, STORED_OUTBOX, outbox) : outbox;
}

/** Makes one try at a committed effect. Messages for one key go in the order of the calls. */
export function performEffect(
  { ports, ingress }: { readonly ports: Ports; readonly ingress: Ingress },
  effect: Effect,
  keepResultsMs: number,
  isWanted?: () => boolean,
): Promise<void> {
  switch (effect.kind) {
    case 'send':
      return ingress.commands.send(effect.message, { isWanted });
    case 'publish':
      return ingress.events.send(effect.message, { isWanted });
    case 'forward': {
      // The message may be too large to also say where it is going, so it is stored, and a signal refers to it. The
      // signal takes its place in its key's order now, and is sent once the message is stored.
      const { id: payload, stored } = beginPayload(ports, STORED_MESSAGE, effect.message, OUTLIVES_QUEUES_MS);
      const signal = signalMessage({ kind: 'forward', payload }, toSqsId(effect.message.key), effect.id);
      return ingress.commands.send(signal, { ready: stored, isWanted });
    }
    case 'result':
      return effect.result.status === 'unknown'
        ? reviseResult(ports, effect, () => effect.result, keepResultsMs)
        : deliverResult(
            ports,
            effect,
            effect.result,
            keepResultsMs,
            effect.ticket === true ? effect.id : effect.ticket,
          );
    case 'rejection':
      return writeRejection(ports, effect.rejection);
  }
}
