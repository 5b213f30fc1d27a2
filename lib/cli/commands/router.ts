import type { Admin } from '../../admin';
import { sleep } from '../../platform/async/time';
import type { Ports } from '../../platform/ports';
import { jsonLog, reportMetrics } from '../../platform/telemetry';
import { LOCAL_PREFIX } from '../../protocol/local';
import { runRouter } from '../../router';
import { withSession, type CommonOptions, type Session } from '../session';
import { signalled } from '../signals';

export function router(options: CommonOptions & { readonly seat: number }): Promise<void> {
  const run = async ({ context, admin }: Session, ports: Ports) => {
    const stopped = signalled();
    const running = runRouter(ports, { seat: options.seat, onReport: reportMetrics(context) });
    const untilOver = () => (context.startsWith(LOCAL_PREFIX) ? failAtRestart(admin, ports) : stopped);
    await Promise.race([running.started.then(untilOver), stopped]);
    await running.stop();
  };
  return withSession(options, run, jsonLog('router'));
}

/** A router's copy of the routing table is of no use once `laneway local` has begun again with an empty one. */
async function failAtRestart(admin: Admin, { clock }: Ports): Promise<never> {
  const { entryId } = await admin.context();
  for (;;) {
    await sleep(clock, 1000);
    const now = await admin.context().catch(() => undefined);
    if (now && now.entryId !== entryId) throw new Error('`laneway local` has been restarted; start this router again');
  }
}
