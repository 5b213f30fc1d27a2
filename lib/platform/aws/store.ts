import {
  DeleteItemCommand,
  DynamoDBClient,
  GetItemCommand,
  PutItemCommand,
  QueryCommand,
  ScanCommand,
  type AttributeValue,
} from '@aws-sdk/client-dynamodb';
import type { Item, ItemKey, Store } from '../ports';
import { controlTableName, joinTables } from '../store/control';
import { Clients, toServiceError, type AwsOptions } from './call';
import { asSdkBytes, base64In, PlainJsonProtocol } from './plain-json';

type Row = Record<string, AttributeValue>;

const toKey = ({ pk, sk }: ItemKey): Row => ({ pk: { S: pk }, sk: { S: sk } });

function toRow({ pk, sk, rev, data, blob, expiresAt }: Item): Row {
  const row: Row = { pk: { S: pk }, sk: { S: sk }, rev: { S: rev }, data: { S: data } };
  if (blob) row.blob = { B: asSdkBytes(Buffer.from(blob.buffer, blob.byteOffset, blob.length).toString('base64')) };
  if (expiresAt !== undefined) row.expiresAt = { N: String(expiresAt) };
  return row;
}

function fromRow({ pk, sk, rev, data, blob, expiresAt }: Row): Item {
  return {
    pk: pk?.S ?? '',
    sk: sk?.S ?? '',
    rev: rev?.S ?? '',
    data: data?.S ?? '',
    ...(blob && { blob: Buffer.from(base64In(blob.B), 'base64') }),
    ...(expiresAt && { expiresAt: Number(expiresAt.N) }),
  };
}

const absentOr = (rev: string) => ({
  ConditionExpression: 'attribute_not_exists(pk) OR rev = :rev',
  ExpressionAttributeValues: { ':rev': { S: rev } },
});

/** Accepting the write's own revision lets the SDK repeat a write whose reply was lost. */
function putCondition(rev: string, ifRev: string | null | undefined) {
  if (ifRev === undefined) return {};
  if (ifRev === null) return absentOr(rev);
  return {
    ConditionExpression: 'rev = :rev OR rev = :old',
    ExpressionAttributeValues: { ':rev': { S: rev }, ':old': { S: ifRev } },
  };
}

function fail(error: unknown): never {
  throw toServiceError('DynamoDB', error);
}

function conditionHeld(write: Promise<unknown>): Promise<boolean> {
  return write.then(
    () => true,
    (error: Error) => (error.name === 'ConditionalCheckFailedException' ? false : fail(error)),
  );
}

export function dynamoStore(
  context: string,
  options: AwsOptions,
): Store & { region(): Promise<string>; close(): void } {
  const clients = new Clients(
    'DynamoDB',
    options,
    (settings) => new DynamoDBClient({ ...settings, protocol: PlainJsonProtocol }),
  );
  return {
    ...joinTables(dynamoTable(context, clients), dynamoTable(controlTableName(context), clients)),
    region: () => clients.of('data').config.region(),
    close: () => clients.close(),
  };
}

function dynamoTable(TableName: string, clients: Clients<DynamoDBClient>): Store {
  return {
    async get(key) {
      const command = new GetItemCommand({ TableName, Key: toKey(key), ConsistentRead: true });
      const reply = await (await clients.for(key.pk)).send(command).catch(fail);
      return reply.Item && fromRow(reply.Item);
    },

    put: async (item, ifRev) =>
      conditionHeld(
        (await clients.for(item.pk)).send(
          new PutItemCommand({ TableName, Item: toRow(item), ...putCondition(item.rev, ifRev) }),
        ),
      ),

    delete: async (key, ifRev) =>
      conditionHeld(
        (await clients.for(key.pk)).send(
          new DeleteItemCommand({ TableName, Key: toKey(key), ...(ifRev && absentOr(ifRev)) }),
        ),
      ),

    async query(pk, { prefix, after, limit, descending } = {}) {
      const command = new QueryCommand({
        TableName,
        ConsistentRead: true,
        KeyConditionExpression: prefix ? 'pk = :pk AND begins_with(sk, :prefix)' : 'pk = :pk',
        ExpressionAttributeValues: { ':pk': { S: pk }, ...(prefix && { ':prefix': { S: prefix } }) },
        ExclusiveStartKey: after === undefined ? undefined : toKey({ pk, sk: after }),
        Limit: limit,
        ScanIndexForward: !descending,
      });
      const { Items = [], LastEvaluatedKey } = await (await clients.for(pk)).send(command).catch(fail);
      return { items: Items.map(fromRow), next: LastEvaluatedKey?.sk?.S };
    },

    async scan({ prefixes, after }) {
      const command = new ScanCommand({
        TableName,
        ConsistentRead: true,
        FilterExpression: prefixes.map((_, index) => `begins_with(pk, :p${index})`).join(' OR '),
        ExpressionAttributeValues: Object.fromEntries(prefixes.map((S, index) => [`:p${index}`, { S }])),
        ExclusiveStartKey: after && toKey(after),
        ReturnConsumedCapacity: 'TOTAL',
      });
      const { Items = [], LastEvaluatedKey, ConsumedCapacity } = await clients.of('data').send(command).catch(fail);
      const next = LastEvaluatedKey && fromRow(LastEvaluatedKey);
      return { items: Items.map(fromRow), next, readUnits: ConsumedCapacity?.CapacityUnits ?? 0 };
    },
  };
}
