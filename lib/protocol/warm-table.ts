import type { Config } from './config';

/** What a new on-demand table takes. DynamoDB raises that by itself, but only to double in about half an hour. */
const NEW_TABLE_WRITE_UNITS = 4000;
/** About what one lane's node can commit at its default size. */
const WRITE_UNITS_PER_LANE = 250;
/** The default quota for one table. */
const MOST_WRITE_UNITS = 40_000;

/** The writes a second that a table should be made ready for, if the config's widest endpoint can outrun a new one. */
export function warmWriteUnits({ endpoints }: Pick<Config, 'endpoints'>): number | undefined {
  const lanes = Math.max(...Object.values(endpoints).map((endpoint) => endpoint.lanes));
  const units = Math.min(MOST_WRITE_UNITS, lanes * WRITE_UNITS_PER_LANE);
  return units > NEW_TABLE_WRITE_UNITS ? units : undefined;
}
