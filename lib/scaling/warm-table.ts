/** What a new on-demand table takes. DynamoDB raises that by itself, but only to double in about half an hour. */
const NEW_TABLE_WRITE_UNITS = 4000;
/** About what one lane's node commits at its default size. */
const WRITE_UNITS_PER_LANE = 250;
/** The default quota for one table. */
const MOST_WRITE_UNITS = 40_000;

/** The writes a second that the table should be ready for, if an endpoint of this many lanes can make more than it is. */
export function warmWriteUnits(lanes: number): number | undefined {
  const units = Math.min(MOST_WRITE_UNITS, lanes * WRITE_UNITS_PER_LANE);
  return units > NEW_TABLE_WRITE_UNITS ? units : undefined;
}
