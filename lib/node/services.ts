import type { IdPages } from '../state/id-pages';
import type { Repository } from '../state/repository';
import type { Calls } from './execution/calls';
import type { MissingAbilities } from './execution/missing-abilities';
import type { Settings } from './options';
import type { Breaker } from './retry/breaker';
import type { Quarantine } from './retry/quarantine';
import type { Turns } from './retry/turns';
import type { Stats } from './stats';

/** The parts of a node that the activations of all its keys share. */
export interface NodeServices {
  readonly settings: Settings;
  /** Undefined on a node with no aggregate. */
  readonly repository: Repository | undefined;
  /** Whether a node of another endpoint has been seen to have the same aggregate. */
  readonly sharing: { isShared: boolean };
  readonly idPages: IdPages;
  readonly turns: Turns;
  readonly calls: Calls;
  readonly abilities: MissingAbilities;
  readonly breaker: Breaker;
  readonly quarantine: Quarantine;
  readonly stats: Stats;
}
