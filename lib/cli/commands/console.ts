import { localUser } from '../../admin/local-user';
import { startConsole } from '../../console/server';
import { consoleAssets } from '../console-assets.mjs';
import { note } from '../output';
import { withSession, type CommonOptions, type Session } from '../session';
import { signalled } from '../signals';

interface ConsoleFlags {
  readonly port?: number;
  readonly readOnly?: boolean;
}

export function serveConsole(session: Session, { port, readOnly = false }: ConsoleFlags = {}) {
  return startConsole({ ...session, who: localUser(), assets: consoleAssets, port, readOnly });
}

export function webConsole(options: CommonOptions & ConsoleFlags): Promise<void> {
  return withSession(options, async (session) => {
    const stopped = signalled();
    const found = await Promise.race([session.admin.context(), stopped]);
    if (!found) return;
    const running = await serveConsole(session, options);
    await session.report({ url: running.url }, [running.url]);
    const can = options.readOnly ? 'look at' : 'change';
    note(
      `This is the console of ${session.context} (${found.name}) in ${session.region}.`,
      `Whoever has the link on this machine can ${can} the context with your credentials. Ctrl-C ends it.`,
    );
    await stopped;
    for (const { title } of running.close()) note(`warning: "${title}" had not finished; run it again`);
  });
}
