import { createServer, type RequestListener } from 'node:http';
import { listenOnLoopback } from '../../platform/listen';
import { whyRefused } from './guard';
import { controlTrafficFirst } from './request-priority';

/** Longer than a client leaves a connection idle. Closing one sooner can race with its next request. */
const KEEP_ALIVE_MS = 3_600_000;

/** A burst of sends opens hundreds of connections at once. */
const BACKLOG = 4096;

async function startDatabase(): Promise<RequestListener> {
  const { default: dynalite } = await import('dynalite');
  const server = dynalite({ createTableMs: 0, deleteTableMs: 0 });
  return (request, response) => {
    server.emit('request', request, response);
    // dynalite's error listener throws, so a client that was killed in mid-request would end this process.
    request.removeAllListeners('error');
  };
}

function explainMissing(cause: NodeJS.ErrnoException): never {
  if (cause.code !== 'ERR_MODULE_NOT_FOUND') throw cause;
  const install = 'npm install --save-dev fauxqs@1.9.2 dynalite@^4';
  throw new Error(`the embedded AWS needs the optional packages fauxqs and dynalite; run \`${install}\``, { cause });
}

/** Serves SQS, SNS and DynamoDB from memory, on one loopback port, until the process ends. Returns their URL. */
export async function startEmulators(port = 0): Promise<string> {
  const { startMessaging } = await import('./messaging.mjs');
  const [messaging, database] = await Promise.all([startMessaging(), startDatabase()]).catch(explainMissing);
  const serve = controlTrafficFirst((request, response) => {
    const handle = String(request.headers['x-amz-target']).startsWith('DynamoDB_') ? database : messaging;
    handle(request, response);
  });
  const server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS }, (request, response) => {
    const message = whyRefused(request);
    if (!message) return serve(request, response);
    response.writeHead(403, { 'content-type': 'application/json', connection: 'close' });
    response.end(JSON.stringify({ __type: 'RequestRefused', message }));
  });
  return `http://127.0.0.1:${await listenOnLoopback(server, port, BACKLOG)}`;
}
