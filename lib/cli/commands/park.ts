import type { ParkSelection, ParkSummary } from '../../admin';
import { counted } from '../../text/numbers';
import { heldBackSentence } from '../held-back';
import { orFail } from '../refusals';
import type { Session } from '../session';
import { paragraphs } from '../text';
import { requireChoice } from './failures';

export async function park(session: Session, options: ParkSelection & { readonly all?: boolean }): Promise<void> {
  const { key, type, endpoint, all } = options;
  const selection = { key, type, endpoint };
  requireChoice(selection, all, '--key, --type, --endpoint');
  const summary = orFail(await session.admin.park(await session.beginChange(), selection));
  if (summary.keys === 0 && summary.notParkable.length > 0) process.exitCode = 1;
  await session.report(summary, parkLines(summary));
}

export function parkLines({ keys, remaining, notParkable, napping, inForceMs }: ParkSummary): string[] {
  const progress =
    remaining === 0
      ? 'None is held back any more.'
      : `Still held back: ${counted(remaining, 'key')}. Those that were put back in their lanes are parked as they come round.`;
  return paragraphs(
    [
      ...(keys > 0 ? [`Ordered the commands of ${counted(keys, 'key')} to be parked. ${progress}`] : []),
      ...(keys + napping.length === 0 ? ['No matching key is backing off or held back in an outage.'] : []),
      ...napping.map(
        (name) => `${name} sleeps through an outage. Its matching commands are parked when it next wakes.`,
      ),
      `For ${inForceMs / 60_000} minutes, a matching command that was sent before now is parked as soon as it would wait ` +
        'to be tried. Later ones are not. `laneway failures` lists what is parked.',
    ],
    notParkable.length > 0
      ? [
          'These cannot be parked, since they do not wait to be tried again. They go on when their cause has passed.',
          ...notParkable.map((group) => `  ${heldBackSentence(group)}`),
        ]
      : [],
  );
}
