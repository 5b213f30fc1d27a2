import { DynamoDBClient, UpdateTableCommand } from '@aws-sdk/client-dynamodb';
import { warmTable } from '../../lib/hosting/lambda/warm-table';
import { Cloud } from '../model/cloud';

const configOf = (lanes) => lanes && { endpoints: { narrow: { lanes: 2 }, wide: { lanes } } };

/** The table's warm write units after a deploy. DynamoDB refuses the first `refusals` calls, and any fall. */
async function unitsAfter({ lanes, before, units = 4000, refusals = 0 }) {
  const cloud = new Cloud();
  jest.spyOn(DynamoDBClient.prototype, 'send').mockImplementation(async (command) => {
    if (refusals-- > 0) throw new Error('AccessDeniedException');
    if (command instanceof UpdateTableCommand) {
      expect(command.input.WarmThroughput.WriteUnitsPerSecond).toBeGreaterThan(units);
      units = command.input.WarmThroughput.WriteUnitsPerSecond;
    }
    return { Table: { WarmThroughput: { WriteUnitsPerSecond: units } } };
  });
  await cloud.run(warmTable(cloud.spawn('hook').ports, 'table', configOf(lanes), configOf(before)));
  return [units, cloud.logs.filter(({ level }) => level === 'warn').length];
}

afterEach(() => jest.restoreAllMocks());

it.each([
  ['leaves a table of the default lanes as it is', { lanes: 16 }, [4000, 0]],
  ['warms a new table for 64 lanes', { lanes: 64 }, [16_000, 0]],
  ['warms it once IAM knows the grant', { lanes: 64, before: 16, refusals: 2 }, [16_000, 0]],
  ['stays within the quota', { lanes: 200 }, [40_000, 0]],
  ['spends nothing when the lanes stay as they were', { lanes: 64, before: 64 }, [4000, 0]],
  ['leaves a table that has grown further', { lanes: 64, units: 30_000 }, [30_000, 0]],
  ['goes on with a warning if it cannot', { lanes: 64, refusals: Infinity }, [4000, 1]],
])('a deploy %s', async (_, deploy, outcome) => {
  expect(await unitsAfter(deploy)).toEqual(outcome);
});
