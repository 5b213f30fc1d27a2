import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { envOf, type Address } from './site';
import { adopt, ROOT } from './workers';

export const LANEWAY = join(ROOT, 'dist/bin/laneway.js');

/** A list held whole would not fit. */
export const SMALL_HEAP = ['--max-old-space-size=48', '--max-semi-space-size=2'];

const PEAK = join(__dirname, 'tell-peak.mjs');

/** Runs Node to its end. Throws unless it exits with 0. */
export async function timeNode(args: readonly string[], env = {}) {
  const startedAt = performance.now();
  const child = adopt(
    spawn(process.execPath, ['--import', PEAK, ...args], {
      env: { ...process.env, ...env },
      stdio: ['ignore', 'pipe', 'pipe'],
    }),
  );
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'exit')]);
  assert.equal(code, 0, `${args.join(' ')} failed: ${stderr}`);
  return { ms: performance.now() - startedAt, residentMb: Number(/peak (\S+)\s*$/.exec(stderr)![1]), stdout };
}

export const timeLaneway = (address: Address, args: readonly string[], flags: readonly string[] = []) =>
  timeNode([...flags, LANEWAY, ...args], envOf('operator', address));

export function startRouter(address: Address, seat: number) {
  const env = { ...process.env, ...envOf('router', address) };
  const args = [LANEWAY, 'router', '--seat', String(seat)];
  return adopt(spawn(process.execPath, args, { env, stdio: ['ignore', 'ignore', 'inherit'] }));
}
