import { join } from 'node:path';
import ts from 'typescript';
import { command, event, query } from '../../lib/protocol/declarations';
import { testContext, testNode } from '../../lib/testing';
import { ROOT } from '../docs/blocks';
import { configWith } from '../stories/kit';

it('a message of the wrong kind, a result that JSON would change, and a query that writes do not compile', () => {
  const { config } = ts.readConfigFile(join(ROOT, 'tsconfig.json'), ts.sys.readFile);
  const { options } = ts.parseJsonConfigFileContent(config, ts.sys, ROOT);
  const path = join(__dirname, 'kinds.ts');
  const program = ts.createProgram([path], options);
  const file = program.getSourceFile(path);
  const describe = ({ start, messageText }) =>
    `line ${file.getLineAndCharacterOfPosition(start).line + 1}: ${ts.flattenDiagnosticMessageText(messageText, ' ')}`;
  expect(program.getSemanticDiagnostics(file).map(describe)).toEqual([]);
}, 120_000);

it('a message of the wrong kind is refused at run time too', async () => {
  const messages = { Place: command(), Placed: event(), Summary: query().returns() };
  const context = await testContext({ config: configWith(), nodes: [], messages });
  await expect(context.publish('Place', 'k')).rejects.toThrow('Place is declared with command(); use send or request');
  await expect(context.request('Summary', 'k')).rejects.toThrow('Summary is declared with query(); use query');
  const node = testNode({ messages, handlers: { Place: (_command, ctx) => ctx.send('Placed', 'k') } });
  await expect(node.handle('Place', 'k')).rejects.toThrow('Placed is declared with event(); use publish');
});
