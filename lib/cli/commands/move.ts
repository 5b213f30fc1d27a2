import { needsRedirect, type MoveLeftover, type MovePlan, type MoveProgress } from '../../admin';
import type { Actor } from '../../protocol/audit';
import type { MoveRequest } from '../../protocol/requests';
import { typeMatches } from '../../routing/rules';
import { counted } from '../../text/numbers';
import { canAsk, confirm, note, progress } from '../output';
import { orFail } from '../refusals';
import type { Session } from '../session';
import { commandLine } from '../text';

interface Options extends Omit<MoveRequest, 'kind' | 'types'> {
  readonly wait?: boolean;
  readonly dryRun?: boolean;
}

export async function move(session: Session, types: string[], options: Options): Promise<void> {
  const { admin } = session;
  const { to, from, unordered, split, wait = false, dryRun = false } = options;
  const request: MoveRequest = { kind: 'move', types, to, from, unordered, split };
  const plan = orFail(await admin.planMove(request, { checkNodes: dryRun }));
  const lines = planLines(request, plan, dryRun);
  if (dryRun) {
    const moves = await admin.moveLeftovers(plan);
    return session.report({ dryRun, moves }, [...lines, ...moves.flatMap(parkedLines)]);
  }

  const actor = await session.beginChange();
  const { generation } = orFail(await admin.move(actor, request));
  if (wait) {
    note(...lines.splice(0), 'Waiting for the source to drain. Ctrl-C ends only the waiting.');
    await admin.waitForMove(generation, showProgress);
  }
  const moves = await admin.moveLeftovers(plan);
  if (canAsk() && !session.json)
    for (const [index, leftover] of moves.entries()) moves[index] = await offerRedirect(session, actor, leftover);
  const ending = wait
    ? drainedLines(moves)
    : ['Keep the old handlers until the source has drained: the same command with --wait says when.'];
  await session.report({ dryRun, moves, generation, drained: wait }, [
    ...lines,
    ...ending,
    ...moves.flatMap(parkedLines),
  ]);
}

function planLines({ types, to }: MoveRequest, { steps, pausedSources }: MovePlan, dryRun: boolean): string[] {
  return [
    ...types.map((type) => {
      const step = steps.find((one) => one.type === type);
      if (!step) return `${type} goes to ${to} already.`;
      return `${step.event ? 'The event ' : ''}${type} ${dryRun ? 'would go' : 'now goes'} to ${to}, not ${step.from}.`;
    }),
    ...pausedSources.map(
      (name) => `${name} is paused, so the moved types wait at ${to} until ${commandLine('resume', name)}.`,
    ),
  ];
}

function showProgress({ sources, hasLeader }: MoveProgress): void {
  const parts = sources.map(
    ({ endpoint, backlog, paused }) =>
      `${endpoint} has ${counted(backlog, 'message')} queued${paused ? ', and is paused' : ''}`,
  );
  if (!hasLeader) parts.push('no router leads');
  else if (sources.every(({ backlog }) => backlog === 0)) parts.push('making sure that it stays so');
  progress(parts.join('; '));
}

async function offerRedirect({ admin }: Session, actor: Actor, leftover: MoveLeftover): Promise<MoveLeftover> {
  const { type, from, to, parked } = leftover;
  const question = `${from} has ${counted(parked, `parked ${type} message`)}. Redirect their retries to ${to}?`;
  if (!needsRedirect(leftover) || !(await confirm(question))) return leftover;
  return orFail(await admin.redirectLeftover(actor, leftover));
}

function drainedLines(moves: readonly MoveLeftover[]): string[] {
  const isStillNeeded = ({ type, from }: MoveLeftover) =>
    moves.some((one) => one.type !== type && one.from === from && typeMatches(type, one.type) && needsRedirect(one));
  const verdicts = moves
    .filter((leftover) => !isStillNeeded(leftover))
    .map((leftover) =>
      needsRedirect(leftover)
        ? `${leftover.from} still needs its handler of ${leftover.type}, unless you add the redirect below.`
        : `The handler of ${leftover.type} can be deleted from ${leftover.from}.`,
    );
  return ['The source has drained.', ...verdicts, '`laneway routes` prints the config that makes this permanent.'];
}

function parkedLines({ type, from, to, parked, holdsKeys, redirected }: MoveLeftover): string[] {
  if (parked === 0) return [];
  const advice = holdsKeys ? `, holding their keys at ${to} too. To run them there:` : `. To run them at ${to}:`;
  return [
    `${from} has ${counted(parked, `parked ${type} message`)}${advice}`,
    ...(redirected ? [] : [`  ${commandLine('redirect', 'add', from, to, '--type', type)}`]),
    `  ${commandLine('retry', '--endpoint', from, '--type', type)}`,
  ];
}
