import { isLoose } from '../../lib/parking/chain';
import type { Item } from '../../lib/platform/ports';
import { fromItem } from '../../lib/platform/store/items';
import { PARKED } from '../../lib/protocol/parked';
import { PARTITIONS } from '../../lib/protocol/partitions';
import { stateIn, tableIn } from '../model/inspector';

/** Counts what a run has met, since a simulation that never reaches a feature passes as well. */
export class Coverage {
  readonly met = new Map<string, number>();

  /** Counts it unless a second argument is given that is falsy, as an undefined one is. */
  count(name: string, ...happened: [unknown?]): void {
    if (happened.every(Boolean)) this.met.set(name, (this.met.get(name) ?? 0) + 1);
  }

  changed(before: Item | undefined, after: Item | undefined): void {
    if (after?.pk === PARTITIONS.table && before) this.tableChanged(before, after);
    this.count('releases', after?.pk.startsWith(PARTITIONS.release) === true);
    this.count('rejections', after?.pk === PARTITIONS.rejected && !before);
    this.count('packs forwarded in part', after?.pk.startsWith(PARTITIONS.pack));
    this.count('stored payloads', after?.pk.startsWith(PARTITIONS.payload) === true);
    if (after?.pk.startsWith(PARTITIONS.ids)) this.count(after.sk.includes(' . ') ? 'pages of ids' : 'archived pages');
    if (before && after?.pk.startsWith(PARTITIONS.state)) {
      this.count('migrations', stateIn(after)?.unit > stateIn(before)?.unit);
      this.count('stored outboxes', /"outbox":\{"[^"]+":"/.test(after.data));
    }
    if ((after ?? before)?.pk !== PARTITIONS.parked) return;
    const { chain, status, destination, history } = fromItem(PARKED, (after ?? before)!).value;
    this.count('redirected retries', !after && destination !== undefined);
    if (!before) this.count(isLoose(chain) ? 'strays' : `parked as ${status}`);
    this.count('parked by a caretaker', !before && history.at(-1)?.node.endsWith('-caretaker') === true);
    this.count(
      'timeouts',
      history.some(({ error }) => error.startsWith('TimeoutError')),
    );
  }

  private tableChanged(before: Item, after: Item): void {
    const [old, table] = [tableIn(before), tableIn(after)];
    const [was, is] = [old, table].map(({ generations }) => generations.at(-1)!);
    const laneCount = ({ rules }: typeof is) => Object.values(rules.lanes).flat().length;
    this.count('leader changes', table.epoch > old.epoch);
    this.count(
      'lanes taken from silent nodes',
      table.lanes.some((lane) => lane.cooling && lane.since === table.version),
    );
    this.count(
      'handovers',
      table.lanes.some((lane) => lane.owner && lane.since === table.version),
    );
    this.count('turns', table.turns?.length);
    if (is.number === was.number) return;
    this.count('generations');
    this.count('overlapping generations', table.generations.length > 2);
    this.count('lanes added', laneCount(is) > laneCount(was));
    this.count('lanes removed', laneCount(is) < laneCount(was));
    this.count(
      'keys moved by pins',
      JSON.stringify(is.rules.keyLanes) !== JSON.stringify(was.rules.keyLanes) && laneCount(is) === laneCount(was),
    );
  }
}
