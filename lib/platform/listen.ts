import { once } from 'node:events';
import type { Server } from 'node:http';
import type { AddressInfo } from 'node:net';

/** Has a server listen on loopback alone, and returns its port. Port 0 picks a free one. */
export async function listenOnLoopback(server: Server, port: number, backlog?: number): Promise<number> {
  await once(server.listen({ port, host: '127.0.0.1', backlog }), 'listening').catch((cause: NodeJS.ErrnoException) => {
    const problem = cause.code === 'EADDRINUSE' ? 'is in use' : `cannot be opened (${cause.code})`;
    throw new Error(`port ${port} ${problem}; name another, or leave out --port to get a free one`, { cause });
  });
  return (server.address() as AddressInfo).port;
}
