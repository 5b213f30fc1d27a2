import { sleep } from '../platform/async/time';
import { ServiceError } from '../platform/ports';
import { safe } from '../text/lines';
import type { Session } from './session';
import { signalled } from './signals';

/**
 * Has the leader keep its view fresh, and runs `look` every `everyMs` until a signal. Once a look has worked, a fault
 * that may pass goes to `onFault`, since that is when someone is most likely to be watching.
 */
export async function watch(
  { admin, clock, explain }: Session,
  everyMs: number,
  look: () => Promise<unknown>,
  onFault: (advice: string) => unknown,
): Promise<void> {
  const loop = async () => {
    for (let worked = false; ;) {
      const startedAt = clock.now();
      try {
        await admin.keepViewFresh();
        await look();
        worked = true;
      } catch (error) {
        if (!worked || !(error instanceof ServiceError && error.transient)) throw error;
        await onFault(explain(error));
      }
      await sleep(clock, Math.max(everyMs / 5, startedAt + everyMs - clock.now()));
    }
  };
  await Promise.race([loop(), signalled()]);
}

// The terminal's second screen, with no cursor, and with long lines cut off rather than wrapped.
const ENTER = '\x1b[?1049h\x1b[?25l\x1b[?7l';
const LEAVE = '\x1b[?7h\x1b[?25h\x1b[?1049l';

/** Takes over the terminal while `work` runs. `show` takes a function, so that a resize can draw again. */
export async function onScreen(work: (show: (lines: () => string[]) => void) => Promise<void>): Promise<void> {
  const { stdout } = process;
  let render = (): string[] => [];
  const draw = () => {
    const lines = render();
    const rows = stdout.rows || lines.length;
    const fitted =
      lines.length > rows ? [...lines.slice(0, rows - 1), `… ${lines.length - rows + 1} more lines`] : lines;
    stdout.write(`\x1b[H${fitted.map((line) => `\x1b[2K${safe(line)}`).join('\n')}\x1b[J`);
  };
  stdout.on('resize', draw).write(ENTER);
  try {
    await work((lines) => {
      render = lines;
      draw();
    });
  } finally {
    render = () => [];
    stdout.off('resize', draw).write(LEAVE);
  }
}
