import type { Answer } from '../../admin';
import { LIMITS } from '../../protocol/limits';
import { counted, number } from '../../text/numbers';
import { checkCommandFile } from '../input/command-file';
import { routeChecker } from '../input/route-check';
import { checkBody } from '../input/syntax';
import { note, progress } from '../output';
import { SAFE_REPEAT_LIMIT } from '../repeats';
import type { Session } from '../session';
import { timestamp } from '../text';

interface Options {
  readonly file?: string;
  readonly id?: string;
  readonly raw?: boolean;
  readonly after?: number;
  readonly at?: number;
  readonly wait?: boolean;
  readonly timeout?: number;
}

export async function send(session: Session, type?: string, key?: string, body?: string, options: Options = {}) {
  if (options.file !== undefined && type === undefined) return sendFile(session, options.file);
  if (options.file !== undefined || type === undefined || key === undefined) {
    throw new Error('give either TYPE KEY [JSON] or --file');
  }
  const raw = checkBody(body ?? '{}', options);
  const command = { type, key, id: options.id, raw, afterMs: options.after, at: options.at };
  routeChecker(await session.admin.routeCheck())(command);
  await session.beginChange();
  if (!options.wait) {
    const { id } = await session.admin.send(command);
    const dueAt = options.after === undefined ? options.at : session.clock.wall() + options.after;
    const due = dueAt === undefined ? '' : ` It is due at ${timestamp(dueAt)}.`;
    return session.report({ id, sent: 1 }, [`Sent ${type} for ${key}, with the id ${id}.${due}`]);
  }
  const timeoutMs = options.timeout === undefined ? undefined : options.timeout * 1000;
  const answer = await session.admin.request(command, timeoutMs);
  if (answer.status !== 'handled' && answer.status !== 'applied') process.exitCode = 1;
  await session.report(answer, [describeAnswer(answer)]);
}

function describeAnswer(answer: Answer): string {
  switch (answer.status) {
    case 'handled':
      return answer.value === undefined ? 'Handled.' : `Handled: ${JSON.stringify(answer.value)}`;
    case 'applied':
      return 'Applied earlier, under the same id.';
    case 'rejected':
      return `Rejected: ${answer.reason}`;
    case 'parked':
      return `Parked: ${answer.reason}. \`laneway failures\` shows it.`;
    case 'discarded':
      return `Discarded by an operator${answer.mayHaveApplied ? ', but it may have been applied before that' : ''}.`;
    case 'unknown':
      return `Sent with the id ${answer.id}, and there is no result yet. \`laneway explain\` shows where its key is.`;
  }
}

async function sendFile(session: Session, file: string): Promise<void> {
  const { commands, count, busyKeys } = await checkCommandFile(file, routeChecker(await session.admin.routeCheck()));
  for (const { key, ids } of busyKeys) {
    note(
      `warning: the key "${key}" has ${number(ids)} commands with an "id", and only a key's last ${number(LIMITS.rememberedIds)} ids ` +
        'are sure to be remembered, so sending this file again could apply its earlier commands twice',
    );
  }
  await session.beginChange();
  const { sent, failure } = await session.admin.sendAll(commands, (soFar) =>
    progress(`${number(soFar)} of ${number(count)} sent`),
  );
  if (failure) {
    throw new Error(
      `${number(sent)} of ${counted(count, 'command')} went, among them all before line ${failure.line}, ` +
        `and only those with an "id" are safe to send twice, ${SAFE_REPEAT_LIMIT}. ` +
        `The cause: ${session.explain(failure.error)}`,
    );
  }
  await session.report({ sent }, [`Sent ${counted(sent, 'command')}.`]);
}
