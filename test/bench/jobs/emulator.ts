import { subscribe } from 'node:diagnostics_channel';
import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import { parseConfig } from '../../../lib/config/parse';
import { startEmulators } from '../../../lib/hosting/local/emulators';
import { provision } from '../../../lib/hosting/local/provision';
import { connect } from '../../../lib/platform/aws/connect';
import type { LanewayConfig } from '../../../lib/protocol/config';
import { publishDeployment } from '../../../lib/routing/publish';
import { awsAs, CONTEXT, LATENCY_MS, QUIET, STAGEHAND, type Address } from '../harness/site';

let server: Server | undefined;
let latencyMs = LATENCY_MS;
let requests: Record<string, number> = {};

/** Counts each request under its access key, and holds its reply back. */
function delay(message: unknown): void {
  const { request, response, ...rest } = message as {
    request: IncomingMessage;
    response: ServerResponse;
    server: Server;
  };
  server = rest.server;
  const caller = /Credential=([^/]+)/.exec(request.headers.authorization ?? '')?.[1] ?? '';
  if (caller === STAGEHAND) return;
  requests[caller] = (requests[caller] ?? 0) + 1;
  if (latencyMs === 0) return;
  const end = response.end.bind(response);
  response.end = (...args) => (setTimeout(end, latencyMs, ...args), response);
}

/** Replaces the last context with an empty one on a new port, so that no poll of an earlier run can reach it. */
export async function openContext(config: LanewayConfig, delayMs = LATENCY_MS): Promise<Address> {
  latencyMs = delayMs;
  if (server) server.close().closeAllConnections();
  else subscribe('http.server.request.start', delay);
  const url = await startEmulators();
  const aws = awsAs(STAGEHAND, url);
  const deployment = await provision(aws, CONTEXT, parseConfig(config));
  const ports = connect({ context: CONTEXT, aws }, QUIET);
  await publishDeployment(ports, deployment).finally(ports.close);
  return { url, deployment };
}

/** By caller, the requests since the last call of this. */
export function takeRequests(): Record<string, number> {
  const taken = requests;
  requests = {};
  return taken;
}
