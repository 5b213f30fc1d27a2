import { SOURCES, steadyKey } from '../../state/steady-key';
import { figure, printTable } from '../harness/report';

/** Enough for one round of archiving. */
const COMMITS = 4500;

export async function idCosts(): Promise<void> {
  const rows = [];
  for (const source of Object.keys(SOURCES)) {
    const { state, ids } = await steadyKey(source, COMMITS);
    rows.push([source, figure((state.writeUnits + ids.writeUnits) / COMMITS, 2)]);
  }
  printTable(
    'A commit of a steady key with 200 bytes of state, on the model',
    ['The commands come from', 'Write units'],
    rows,
  );
}
