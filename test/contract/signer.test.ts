import { PutItemCommand, DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { PublishCommand, SNSClient } from '@aws-sdk/client-sns';
import { SendMessageBatchCommand, SQSClient } from '@aws-sdk/client-sqs';
import { HttpResponse } from '@smithy/core/protocols';
import { asSdkBytes, PlainJsonProtocol } from '../../lib/platform/aws/plain-json';
import { Signer } from '../../lib/platform/aws/signer';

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
  SNS: [SNSClient, () => new PublishCommand({ TopicArn: 'topic', Message: TEXT })],
};

/** A client that sends nothing. It keeps each request, and fails every other one so that the SDK signs it again. */
function recording(Client, settings) {
  const requests = [];
  const handle = async (request) => {
    const statusCode = requests.push(request) % 2 === 1 ? 500 : 200;
    const body = Buffer.from(Client === SNSClient ? '<R><PublishResult/><Error/></R>' : '{}');
    return { response: new HttpResponse({ statusCode, body }) };
  };
  const client = new Client({
    region: 'eu-west-1',
    md5: false,
    useQueueUrlAsEndpoint: false,
    requestHandler: { handle },
    ...settings,
  });
  const fixId = (next) => (args) => ((args.request.headers['amz-sdk-invocation-id'] = 'one  id '), next(args));
  client.middlewareStack.addRelativeTo(fixId, { relation: 'before', toMiddleware: 'httpSigningMiddleware' });
  return { client, requests };
}

afterEach(() => jest.useRealTimers());

describe.each(Object.keys(CALLS))('a request to %s', (service) => {
  const [Client, command] = CALLS[service];

  it.each(['http://127.0.0.1:9', 'http://127.0.0.1:9/a%20path/'])(
    "at %s has the SDK's own signature, also as days pass and credentials change",
    async (endpoint) => {
      jest.useFakeTimers({ doNotFake: ['setTimeout', 'nextTick', 'setImmediate', 'queueMicrotask'] });
      let identity;
      const credentials = async () => ({ ...identity, expiration: new Date(0) });
      const [ours, theirs] = [Signer, undefined].map((signerConstructor) =>
        recording(Client, { endpoint, credentials, signerConstructor }),
      );
      for (const [time, secretAccessKey, sessionToken] of [
        ['2027-01-01T23:59:58.900Z', 'first'],
        ['2027-01-01T23:59:59.000Z', 'second', 'token'],
        ['2027-01-02T00:00:00.000Z', 'second', 'another token'],
      ]) {
        jest.setSystemTime(new Date(time));
        identity = { accessKeyId: 'id', secretAccessKey, sessionToken };
        await Promise.all([ours, theirs].map(({ client }) => client.send(command(BYTES))));
      }
      const headersOf = ({ requests }) => requests.map(({ headers }) => headers);
      expect(new Set(headersOf(ours).map(({ authorization }) => authorization)).size).toBe(6);
      expect(headersOf(ours)).toEqual(headersOf(theirs));
    },
  );
});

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
