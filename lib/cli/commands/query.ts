import type { QueryAnswer } from '../../admin';
import { checkBody } from '../input/syntax';
import { note } from '../output';
import type { Session } from '../session';

interface Options {
  readonly raw?: boolean;
  readonly timeout?: number;
}

export async function query(session: Session, type: string, key: string, body = '{}', options: Options = {}) {
  const asked = { type, key, raw: checkBody(body, options) };
  const answer = await session.admin.query(asked, options.timeout && options.timeout * 1000);
  if (answer.status !== 'handled') process.exitCode = 1;
  if ('held' in answer && answer.held) note('warning: the key is held, so this is without its parked commands');
  await session.report(answer, [describeAnswer(answer)]);
}

function describeAnswer(answer: QueryAnswer): string {
  switch (answer.status) {
    case 'handled':
      return answer.value === undefined ? 'Answered with no value.' : JSON.stringify(answer.value);
    case 'rejected':
      return `Rejected: ${answer.reason}`;
    case 'failed':
      return `Failed: ${answer.reason}`;
    case 'unknown':
      return 'No answer came in time. `laneway explain` shows where the key is, and what it waits for.';
  }
}
