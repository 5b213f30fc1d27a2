import '../platform/aws/own-process';
import { openAdmin, type Admin } from '../admin';
import { localUser } from '../admin/local-user';
import { connect, type Connection } from '../platform/aws/connect';
import type { Clock, Log } from '../platform/ports';
import type { Actor } from '../protocol/audit';
import { adviceFor, noRegion, type Target } from './errors';
import { jsonLines, note, print } from './output';

export interface CommonOptions {
  readonly context?: string;
  readonly json?: boolean;
  readonly reason?: string;
}

/** What each command has to work with. */
export interface Session extends Target {
  readonly admin: Admin;
  readonly clock: Clock;
  readonly json: boolean;
  /** Names the context and Region that are about to be changed, and returns who changes them. */
  beginChange(): Promise<Actor>;
  /** Prints a command's result: the value with --json, and otherwise the lines. */
  report(value: unknown, lines: readonly string[]): Promise<void>;
  /** What to tell a person about an error. */
  explain(error: unknown): string;
}

/** A command reports through its result and its errors. */
const SILENT: Log = { info() {}, warn() {} };

export async function openSession(ports: Connection, { json = false, reason }: CommonOptions): Promise<Session> {
  const target = { context: ports.context, region: await ports.region().catch(noRegion) };
  const explain = (error: unknown) => adviceFor(error, target) ?? (error as Error).message;
  const admin = openAdmin(ports);
  return {
    ...target,
    admin,
    clock: ports.clock,
    json,
    explain,
    async beginChange() {
      const { name } = await admin.context();
      note(`Context ${target.context} (${name}) in ${target.region}`);
      return { who: localUser(), reason };
    },
    report: (value, lines) => print(json ? jsonLines(value) : lines),
  };
}

/**
 * Runs a command. Only a command that hosts a part of Laneway needs the ports: the others use the session's `admin`.
 */
export async function withSession(
  options: CommonOptions,
  work: (session: Session, ports: Connection) => Promise<void>,
  log = SILENT,
) {
  const ports = connect({ context: options.context }, log);
  const session = await openSession(ports, options);
  await work(session, ports).catch((cause: unknown) => {
    const advice = adviceFor(cause, session);
    throw advice ? new Error(advice, { cause }) : cause;
  });
}
