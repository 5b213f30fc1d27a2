import { once } from 'node:events';
import { Agent, createServer, request } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { arn, queueArn, roleArn, type Iam } from './iam';

const LAMBDA_OPERATIONS = {
  'POST functions invocations': 'InvokeFunction',
  'PUT functions concurrency': 'PutFunctionConcurrency',
  'DELETE functions concurrency': 'DeleteFunctionConcurrency',
  'GET event-source-mappings': 'GetEventSourceMapping',
  'PUT event-source-mappings': 'UpdateEventSourceMapping',
};

/** What IAM is asked about a request. A batch needs the permission of its single form. */
function describeRequest(service: string, { headers, method, url }, body: string) {
  if (service === 'lambda') {
    const [, , kinds, name, ...rest] = url.split('/');
    const resource = arn('lambda', `${kinds.slice(0, -1)}:${decodeURIComponent(name)}`);
    return { operation: LAMBDA_OPERATIONS[[method, kinds, ...rest].join(' ')], resource };
  }
  if (service === 'sns') {
    const form = new URLSearchParams(body);
    return { operation: form.get('Action').replace(/Batch$/, ''), resource: form.get('TopicArn') };
  }
  const operation = headers['x-amz-target'].split('.')[1];
  const input = JSON.parse(body);
  if (service === 'sqs') return { operation: operation.replace(/Batch$/, ''), resource: queueArn(input.QueueUrl) };
  const partition = (input.Key ?? input.Item)?.pk ?? input.ExpressionAttributeValues?.[':pk'];
  const context = partition && { 'dynamodb:LeadingKeys': partition.S };
  return { operation, resource: arn('dynamodb', `table/${input.TableName}`), context };
}

function deny(service: string, response, message: string) {
  if (service === 'sns') {
    const error = `<Error><Type>Sender</Type><Code>AuthorizationError</Code><Message>${message}</Message></Error>`;
    return response.writeHead(403, { 'content-type': 'text/xml' }).end(`<ErrorResponse>${error}</ErrorResponse>`);
  }
  response.writeHead(403, { 'x-amzn-errortype': 'AccessDeniedException' });
  response.end(JSON.stringify({ __type: 'AccessDeniedException', message }));
}

/**
 * The one endpoint that functions, clients and the command see. A caller's access key is the name of its role, and
 * only what that role may do reaches the emulators.
 */
export async function startGateway(iam: Iam, emulators: string, { lambda, answer }) {
  const agent = new Agent({ keepAlive: true });
  const refusals = new Set<string>();
  const server = createServer(async (incoming, response) => {
    const body = await buffer(incoming).catch(() => undefined);
    if (!body) return;
    if (!incoming.headers.authorization) return response.writeHead(answer(incoming, body)).end();

    const [, role, service] = /Credential=([^/]+)\/\d+\/[^/]+\/([^/]+)/.exec(incoming.headers.authorization);
    const { operation, resource, context } = describeRequest(service, incoming, body.toString());
    if (!iam.authorize(roleArn(role), `${service}:${operation}`, resource, context)) {
      return deny(service, response, `${role} is not authorized to perform ${service}:${operation} on ${resource}`);
    }
    if (refusals.delete(`${role} ${service}:${operation}`)) return deny(service, response, 'refused this once');
    if (service === 'lambda') {
      const { error, ...reply } = lambda[operation](resource, JSON.parse(body.toString() || '{}'), role) ?? {};
      return response.writeHead(error ? 400 : 202, error && { 'x-amzn-errortype': error }).end(JSON.stringify(reply));
    }
    const onward = request(emulators, { agent, method: 'POST', headers: incoming.headers }, (reply) =>
      reply.pipe(response.writeHead(reply.statusCode, reply.headers)),
    );
    onward.on('error', () => response.destroy()).end(body);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    /** Fails that role's next such call. */
    refuseOnce: (role: string, action: string) => refusals.add(`${role} ${action}`),
    close() {
      server.close().closeAllConnections();
      agent.destroy();
    },
  };
}
