import { mostNodes, planNodeLimit, slowedReadMs } from '../../lib/cluster/node-limit';
import type { RoutingTable } from '../../lib/protocol/routing-table';

describe('the interval at which nodes read the routing table', () => {
  it.each([1, 2, 3, 4, 5, 10, 80])('is the usual one for as many as a table of %i read units allows', (units) =>
    expect(slowedReadMs(mostNodes(units), units)).toBeUndefined(),
  );

  it.each([
    [338, 4, 550],
    [500, 3, 600],
    [500, 4, 750],
    [500, 5, 950],
  ])('for %i nodes and %i read units is %i ms', (nodes, units, ms) => expect(slowedReadMs(nodes, units)).toBe(ms));

  it('is never so long that leases would lapse between reads', () => expect(slowedReadMs(500, 80)).toBe(1000));

  it('is written to the table only when it changes, and is taken out once the nodes fit', () => {
    const overfull = planNodeLimit({} as RoutingTable, 500, 4);
    expect(overfull.table).toEqual({ fullAtNodes: 337, readMs: 750 });
    expect(overfull.decisions.map(({ what }) => what)).toEqual([
      'no further node may start',
      'nodes read the routing table every 750 ms',
    ]);
    expect(planNodeLimit(overfull.table, 499, 4).table).toBe(overfull.table);

    const full = planNodeLimit(overfull.table, 337, 4);
    expect(full.table).toEqual({ fullAtNodes: 337 });
    expect(full.decisions.map(({ what }) => what)).toEqual(['nodes read the routing table every 500 ms']);
  });
});
