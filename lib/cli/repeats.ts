import { LIMITS } from '../protocol/limits';
import { number } from '../text/numbers';

// The help imports this file, so it must load nothing heavy.

/** How far it is safe to send a command again under its id. It belongs beside every such promise. */
export const SAFE_REPEAT_LIMIT =
  "within the node's idWindowHours (24 by default) and the key's last " +
  `${number(LIMITS.rememberedIds)} ids, or within five minutes where the endpoint has no aggregate`;
