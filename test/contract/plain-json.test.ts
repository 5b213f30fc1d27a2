import { PutItemCommand, DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { SendMessageBatchCommand, SQSClient } from '@aws-sdk/client-sqs';
import { HttpResponse } from '@smithy/core/protocols';
import { asSdkBytes, PlainJsonProtocol } from '../../lib/platform/aws/plain-json';

const TEXT = 'é 😀 "quoted" \\ \n \u2028';
const BYTES = Buffer.from([0, 255, 128]);

const CALLS = {
  SQS: [
    SQSClient,
    (BinaryValue) =>
      new SendMessageBatchCommand({
        QueueUrl: 'queue',
        Entries: [{ Id: '0', MessageBody: TEXT, MessageAttributes: { a: { DataType: 'Binary', BinaryValue } } }],
      }),
  ],
  DynamoDB: [DynamoDBClient, (B) => new PutItemCommand({ TableName: 't', Item: { pk: { S: TEXT }, blob: { B } } })],
};

/** A client that sends nothing. It keeps each request. */
function recording(Client, settings) {
  const requests = [];
  const handle = async (request) => {
    requests.push(request);
    return { response: new HttpResponse({ statusCode: 200, body: Buffer.from('{}') }) };
  };
  const client = new Client({
    region: 'eu-west-1',
    md5: false,
    useQueueUrlAsEndpoint: false,
    requestHandler: { handle },
    ...settings,
  });
  return { client, requests };
}

it.each(['SQS', 'DynamoDB'])("a request to %s in plain JSON says what the SDK's own does", async (service) => {
  const [Client, command] = CALLS[service];
  const [ours, theirs] = [{ protocol: PlainJsonProtocol }, {}].map((settings) => recording(Client, settings));
  await Promise.all([
    ours.client.send(command(asSdkBytes(BYTES.toString('base64')))),
    theirs.client.send(command(BYTES)),
  ]);
  const gist = ({ requests: [{ body, path, headers }] }) => [
    JSON.parse(typeof body === 'string' ? body : new TextDecoder().decode(body)),
    path,
    ...['content-type', 'x-amz-target', 'x-amzn-query-mode'].map((name) => headers[name]),
  ];
  expect(gist(ours)).toEqual(gist(theirs));
});
