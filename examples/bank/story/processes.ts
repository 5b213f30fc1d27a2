import { spawn, type ChildProcess } from 'node:child_process';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

const ROOT = join(__dirname, '../../..');
export const LANEWAY = join(ROOT, 'dist/bin/laneway.js');

/** How much of each stream of a process is kept. */
const KEPT_CHARACTERS = 32 * 1024 * 1024;

export interface RunOptions {
  /** On top of this process's environment. Undefined takes a variable out. */
  readonly env?: NodeJS.ProcessEnv;
  readonly input?: string | Uint8Array;
  readonly cwd?: string;
}

const running = new Set<ChildProcess>();
process.on('exit', () => running.forEach((child) => child.kill('SIGKILL')));

/** A Node script in a process of its own, which does not outlive this one. */
export class Child {
  readonly process: ChildProcess;
  /** Its exit code, or the signal that ended it. */
  readonly exited: Promise<number | string>;
  stdout = '';
  stderr = '';

  constructor(script: string, args: readonly string[], { env, input, cwd = ROOT }: RunOptions = {}) {
    const loader = script.endsWith('.ts') ? ['--import', 'tsx'] : [];
    const child = spawn(process.execPath, [...loader, script, ...args], { cwd, env: { ...process.env, ...env } });
    for (const name of ['stdout', 'stderr'] as const) {
      child[name].setEncoding('utf8').on('data', (text: string) => {
        if (this[name].length < KEPT_CHARACTERS) this[name] += text;
      });
    }
    child.stdin.on('error', () => undefined).end(input);
    running.add(child);
    this.process = child;
    this.exited = new Promise((resolve) => {
      child.on('close', (code, signal) => {
        running.delete(child);
        resolve(code ?? String(signal));
      });
    });
  }

  get isRunning(): boolean {
    return running.has(this.process);
  }

  /** Resolves once it has ended. */
  end(signal: NodeJS.Signals = 'SIGKILL'): Promise<number | string> {
    this.process.kill(signal);
    return this.exited;
  }
}

/** Runs the `laneway` command, and returns what it prints. Throws if it fails. */
export async function laneway(args: readonly string[], options?: RunOptions): Promise<string> {
  const child = new Child(LANEWAY, args, options);
  if ((await child.exited) === 0) return child.stdout;
  throw new Error(`laneway ${args.join(' ')} failed: ${child.stderr.trim() || child.stdout.trim()}`);
}

/** Starts `laneway local`, and resolves once it is ready, with the environment that reaches it. */
export async function startLocalStack(args: readonly string[], options?: RunOptions) {
  const stack = new Child(LANEWAY, ['local', ...args, '--json'], options);
  await until('the local stack to be ready', () => stack.stdout.endsWith('\n}\n') || !stack.isRunning, { everyMs: 10 });
  if (!stack.isRunning) throw new Error(`laneway local failed: ${stack.stderr.trim()}`);
  const ready = JSON.parse(stack.stdout) as {
    env: Record<string, string>;
    externalQueues: Record<string, string>;
    consoleUrl: string;
  };
  return { stack, ...ready };
}

/** Resolves with the first truthy value of `check`. A slow check, such as a run of the command, is repeated less often. */
export async function until<T>(what: string, check: () => T | Promise<T>, { withinMs = 60_000, everyMs = 100 } = {}) {
  for (const deadline = performance.now() + withinMs; performance.now() < deadline;) {
    const startedAt = performance.now();
    const value = await check();
    if (value) return value;
    await sleep(Math.max(everyMs, Math.min(1000, 2 * (performance.now() - startedAt))));
  }
  throw new Error(`waited ${withinMs / 1000} s in vain for ${what}`);
}
