import { findNodeAtLocation, getNodeValue, parseTree, type Node, type Segment } from 'jsonc-parser';
import { ConfigError, parseConfig } from '../../config/parse';
import { describeProblems, type Problem } from '../../config/problems';
import type { Config } from '../../protocol/config';
import { LIMITS } from '../../protocol/limits';
import { syntaxProblem } from '../../text/json';
import { counted } from '../../text/numbers';
import { InputError } from '../errors';
import { nameOfFile, NOT_UTF8, readChunks, toText } from './files';

/** Room for a config at its limit, with indentation and comments. */
const FILE_BYTES = 8 * LIMITS.configBytes;
const MOST_DEPTH = 100;
const PROBLEMS_SHOWN = 50;
const LENIENT = { allowTrailingComma: true };

/** Reads and checks a config. It may have comments and trailing commas. */
export async function readConfigFile(file: string): Promise<Config> {
  const name = nameOfFile(file);
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of readChunks(file)) {
    if ((bytes += chunk.length) > FILE_BYTES) throw new Error(`${name} is over ${FILE_BYTES} bytes; split the context`);
    chunks.push(chunk);
  }
  const text = toText(Buffer.concat(chunks));
  if (text === undefined) throw new Error(`${name} ${NOT_UTF8}`);
  return parseConfigText(name, text);
}

export function parseConfigText(name: string, text: string): Config {
  if (text.trim() === '') throw new Error(`${name} is empty; give it at least "name" and "endpoints"`);
  const syntax = syntaxProblem(text, LENIENT);
  if (syntax) throw new Error(`${name}, line ${syntax.line}, column ${syntax.column}: ${syntax.cause}`);
  const root = parseTree(text, [], LENIENT) as Node;
  const lineOf = ({ offset }: Node) => text.slice(0, offset).split(/\r\n?|\n/).length;

  const problems = [...structureProblems(root)];
  try {
    const config = problems.some(({ fatal }) => fatal) ? undefined : parseConfig(getNodeValue(root));
    if (config && problems.length === 0) return config;
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    problems.push(...error.problems.map((problem) => ({ node: nodeOf(root, problem), message: describe(problem) })));
  }
  const shown = problems.sort((a, b) => a.node.offset - b.node.offset).slice(0, PROBLEMS_SHOWN);
  throw new InputError(
    `${name} has ${counted(problems.length, 'problem')}:`,
    shown.map(({ node, message }) => `line ${lineOf(node)}: ${message}`),
  );
}

const describe = (problem: Problem) => describeProblems('', [problem]).replace(/^.*\n +/, '');

/** The setting that a problem is about, or the nearest thing around it that is there. */
function nodeOf(root: Node, { path, message }: Problem): Node {
  const unknown = /^"(.+?)" is not a setting/.exec(message)?.slice(1) ?? [];
  for (const steps = [...path, ...unknown] as Segment[]; steps.length > 0; steps.pop()) {
    const node = findNodeAtLocation(root, [...steps]);
    if (node) return node;
  }
  return root;
}

/** What the parsed value would no longer show: JSON keeps only the last of two fields with one name. */
function* structureProblems(node: Node, depth = 0): Generator<{ node: Node; message: string; fatal?: true }> {
  if (depth > MOST_DEPTH) return yield { node, message: 'this is nested too deep; flatten it', fatal: true };
  const names = new Set<unknown>();
  for (const child of node.children ?? []) {
    const name: unknown = child.children?.[0]?.value;
    if (node.type === 'object' && names.has(name)) {
      yield { node: child, message: `"${String(name)}" is given twice in one object; join the two, or remove one` };
    }
    names.add(name);
    yield* structureProblems(child, depth + 1);
  }
}
