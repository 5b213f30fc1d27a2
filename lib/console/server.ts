import { randomBytes } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { createServer, type IncomingMessage } from 'node:http';
import { extname } from 'node:path';
import { isRefused, type Refusal } from '../admin';
import { listenOnLoopback } from '../platform/listen';
import { own, parseJson } from '../protocol/json';
import { AWS_LIMITS } from '../protocol/limits';
import type { Refused } from '../protocol/refusal';
import { changes } from './changes';
import { checkAddress, checkCaller, SECURITY_HEADERS } from './guard';
import { Jobs, type Job } from './jobs';
import type { ConsoleSession, Operation } from './operation';
import { ConsoleError, HTTP_STATUS, problemOf, refusalProblem, type Problem } from './problem';
import { reads } from './reads';

/** The largest message, with each of its characters escaped as JSON. */
const REQUEST_BYTES = 6 * AWS_LIMITS.queueMessageBytes + 64 * 1024;
/** A read has its input in its address, where the longest key takes three characters a byte, and may come twice. */
const HEADER_BYTES = 64 * 1024;
const OPERATIONS_AT_ONCE = 32;
const CONNECTIONS = 256;
const RECEIVE_MS = 30_000;

const MEDIA_TYPES: Record<string, string> = {
  '.html': 'text/html; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.svg': 'image/svg+xml',
  '.woff2': 'font/woff2',
};

export interface ConsoleOptions extends ConsoleSession {
  /** The folder of the built page. */
  readonly assets: URL;
  /** @default a free one */
  readonly port?: number;
}

export interface RunningConsole {
  /** The token is in its fragment, which a browser sends to no server. */
  readonly url: string;
  /** Stops listening, and returns the jobs that have not finished. */
  close(): Job[];
}

interface Reply {
  readonly status: number;
  readonly type: string;
  readonly body: string | Buffer;
}

const json = (status: number, value: object): Reply => ({
  status,
  type: 'application/json',
  body: JSON.stringify(value),
});

const problemReply = (problem: Problem) => json(HTTP_STATUS[problem.kind], { problem });

/** Serves the page and its API on loopback. */
export async function startConsole({ assets, port: wanted = 0, ...session }: ConsoleOptions): Promise<RunningConsole> {
  const token = randomBytes(32).toString('base64url');
  const jobs = new Jobs((error) => problemOf(error, session.explain));
  const operations: Record<string, Operation> = { ...reads(session, jobs), ...changes(session, jobs) };
  let running = 0;

  const call = async (request: IncomingMessage, url: URL, signal: AbortSignal): Promise<Reply> => {
    checkCaller(request.headers, token);
    const operation = own(operations, url.pathname.slice('/api/'.length));
    if (!operation) throw new ConsoleError('not-found', 'there is no such operation; reload the page');
    requireMethod(request, operation.method);
    if (operation.isChange && session.readOnly)
      throw new ConsoleError('read-only', 'this console is read-only; start one without --read-only');
    if (running >= OPERATIONS_AT_ONCE) throw new ConsoleError('busy', 'too many requests are under way; try again');
    running++;
    try {
      const input = operation.method === 'GET' ? (url.searchParams.get('input') ?? '{}') : await readBody(request);
      const result = await operation.run(parseJson(input), signal);
      if (!isRefused(result)) return json(200, { result: result ?? null });
      const problem = refusalProblem((result as Refused<Refusal>).refused);
      // A read that is refused, such as the check of a move, has still been answered.
      return operation.isChange ? problemReply(problem) : json(200, { problem });
    } finally {
      running--;
    }
  };

  const serve = async (request: IncomingMessage, signal: AbortSignal): Promise<Reply> => {
    checkAddress(request.headers, port);
    const url = new URL(`http://127.0.0.1${request.url}`);
    if (url.pathname.startsWith('/api/')) return call(request, url, signal);
    requireMethod(request, 'GET');
    return readAsset(assets, url.pathname);
  };

  const server = createServer({ maxHeaderSize: HEADER_BYTES, requestTimeout: RECEIVE_MS }, (request, response) => {
    const gone = new AbortController();
    response.on('close', () => gone.abort());
    void serve(request, gone.signal)
      .catch((error: unknown) => problemReply(problemOf(error, session.explain)))
      .then(({ status, type, body }) => {
        response.writeHead(status, { ...SECURITY_HEADERS, 'content-type': type }).end(body);
      });
  });
  server.maxConnections = CONNECTIONS;
  const port = await listenOnLoopback(server, wanted);
  return {
    url: `http://127.0.0.1:${port}/#token=${token}`,
    close() {
      server.close().closeAllConnections();
      return jobs.list().filter(({ status }) => status === 'running');
    },
  };
}

function requireMethod({ method }: IncomingMessage, wanted: string): void {
  if (method !== wanted) throw new ConsoleError('method', `this takes ${wanted} alone`);
}

/** Node holds a request to the length that it states, so one that is too long is refused before any of it is read. */
async function readBody(request: IncomingMessage): Promise<string> {
  const { 'content-type': type, 'content-length': length = Infinity } = request.headers;
  if (type !== 'application/json') throw new ConsoleError('invalid', 'the request must be application/json');
  if (Number(length) > REQUEST_BYTES)
    throw new ConsoleError('too-large', `a request must state its length, of at most ${REQUEST_BYTES} bytes`);
  return Buffer.concat((await request.toArray()) as Buffer[]).toString();
}

/** The files hold no data, so they need no token. Every view has the same page, which reads the address itself. */
async function readAsset(folder: URL, path: string): Promise<Reply> {
  const file = /^[a-z/]+$/.test(path) ? 'index.html' : /^\/assets\/([\w-]+\.\w+)$/.exec(path)?.[1];
  const type = file && own(MEDIA_TYPES, extname(file));
  const body = type && (await readFile(new URL(file, folder)).catch(() => undefined));
  if (!body) throw new ConsoleError('not-found', 'there is no such file');
  return { status: 200, type, body };
}
