import type { Membership } from '../../cluster/membership';
import type { Functions, Ports } from '../../platform/ports';
import type { Reporter } from '../reporting/reporter';
import type { NoticeWriter } from './notice-writer';
import type { TableKeeper } from './table-keeper';

/** The parts of a router that outlast a term as leader. */
export interface RouterServices {
  readonly ports: Ports;
  readonly name: string;
  readonly membership: Membership;
  readonly keeper: TableKeeper;
  readonly notice: NoticeWriter;
  readonly reporter: Reporter;
  /** Omitted where it does not run in Lambda. It then starts nothing, and never sleeps. */
  readonly functions?: Functions;
  /** How many commands a second it can forward. */
  readonly capacity: number;
  onTableWritten(): void;
  /** The stored table says that the context is asleep, so the router should stop. */
  onAsleep(): void;
}
