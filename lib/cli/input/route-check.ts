import type { RawCommand, RouteCheck } from '../../admin';
import { misspeltType } from '../../admin/words';
import { suggest } from '../../config/suggest';
import { InvalidMessage } from '../../protocol/outgoing';
import { note } from '../output';

const WARNINGS = 5;

/**
 * Returns a check for commands that are about to be sent. A command with no route gets a warning and is still sent,
 * since it will be parked and a deploy may bring its route. A misspelt type throws InvalidMessage.
 */
export function routeChecker(check: RouteCheck): (command: RawCommand) => void {
  const warned = new Set<string>();
  return (command) => {
    const { type } = command;
    const problem = type === '' || warned.has(type) ? undefined : check(command);
    if (problem?.code === 'misspelt-type') throw new InvalidMessage(misspeltType(type, problem.meant));
    if (!problem || warned.size === WARNINGS) return;
    warned.add(type);
    const hint = problem.code === 'unmatched-body' ? 'no "when" fits its body' : suggest(type, problem.known);
    note(`warning: no route takes "${type}", so it will be parked; ${hint}`);
  };
}
