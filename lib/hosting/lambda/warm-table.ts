import { DescribeTableCommand, DynamoDBClient, UpdateTableCommand } from '@aws-sdk/client-dynamodb';
import { retryWith } from '../../platform/async/retry';
import { clientSettings } from '../../platform/aws/call';
import type { Ports } from '../../platform/ports';
import type { Config } from '../../protocol/config';
import { warmWriteUnits } from '../../protocol/warm-table';

/** IAM refuses a policy that is seconds old, and the deploy may only just have granted these calls. */
const A_FEW_TIMES = { waitMs: (_: unknown, attempts: number) => (attempts < 5 ? 3000 : undefined) };

/**
 * Raises the table's warm throughput when a deploy has widened an endpoint, so that scaling out is not throttled. The
 * template cannot hold it, since DynamoDB refuses a value below what the table has grown to. It never rejects.
 */
export async function warmTable(ports: Ports, TableName: string, config: Config, before?: Config): Promise<void> {
  const units = warmWriteUnits(config) ?? 0;
  // AWS charges for each rise, so an upgrade that leaves the lanes as they are makes none.
  if (units <= ((before && warmWriteUnits(before)) ?? 0)) return;
  const dynamo = new DynamoDBClient(clientSettings({}));
  try {
    await retryWith(ports, A_FEW_TIMES, async () => {
      const { Table } = await dynamo.send(new DescribeTableCommand({ TableName }));
      if ((Table?.WarmThroughput?.WriteUnitsPerSecond ?? 0) >= units) return;
      await dynamo.send(new UpdateTableCommand({ TableName, WarmThroughput: { WriteUnitsPerSecond: units } }));
      ports.log.info("raised the table's warm throughput", { writeUnits: units });
    });
  } catch (error) {
    ports.log.warn("could not raise the table's warm throughput, so a first surge may be throttled", {
      error: String(error),
    });
  } finally {
    dynamo.destroy();
  }
}
