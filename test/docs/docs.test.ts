import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { parseConfig } from '../../lib/config/parse';
import { blocksOf, PAGES, readPage, ROOT } from './blocks';

// Inside the project, where its packages resolve.
mkdirSync(join(ROOT, 'dist'), { recursive: true });
const folder = mkdtempSync(join(ROOT, 'dist/docs-'));
afterAll(() => rmSync(folder, { recursive: true }));

// The SDK warns on Node 20 that its later releases need Node 22.
const env = { ...process.env, AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true' };
const run = (...args) => spawnSync(process.execPath, args, { cwd: folder, env, encoding: 'utf8', timeout: 50_000 });

/** Each line that is marked must fail to compile, or the compiler fails. */
const MISTAKES = `
import { createClient } from 'laneway/client';
import { startNode } from 'laneway/node';
import { messages } from './messages';

const client = await createClient({ messages });
// @ts-expect-error the type is not declared
await client.send('Depost', 'k', { amount: 1 });
// @ts-expect-error the amount is no number
await client.send('Deposit', 'k', { amount: '1' });
// @ts-expect-error the body is missing
await client.send('Deposit', 'k');
const answer = await client.request('Deposit', 'k', { amount: 1 });
// @ts-expect-error the result has no such field
if (answer.status === 'handled') answer.value.total;

await startNode<typeof messages, { balance: number }>({
  endpoint: 'accounts',
  messages,
  aggregate: { name: 'account' },
  handlers: {
    // @ts-expect-error the result is not the declared one
    Deposit: () => 5,
    Transfer(command, ctx) {
      // @ts-expect-error the body has no such field
      command.body.from;
      // @ts-expect-error the state has another shape
      ctx.state = { cents: 1 };
      // @ts-expect-error the event's body lacks its amount
      ctx.publish('Deposited', {});
    },
  },
});

const untyped = await createClient();
await untyped.send('Anything', 'k');
await startNode({
  endpoint: 'accounts',
  aggregate: { name: 'account' },
  handlers: {
    async Deposit(command, ctx) {
      ctx.state = { balance: (ctx.state?.balance ?? 0) + command.body.amount };
      ctx.publish('Deposited');
    },
  },
});
`;

describe('the code in the docs', () => {
  beforeAll(() => {
    const blocks = [
      'docs/nodes.md',
      'docs/testing-your-code.md',
      'docs/sending.md',
      'docs/timers.md',
      'docs/state.md',
    ].flatMap((page) => blocksOf(page, 'ts'));
    for (const [index, { name, code }] of [...blocks, { code: MISTAKES }].entries())
      writeFileSync(join(folder, name ?? `block-${index}.ts`), code);
    const compilerOptions = { module: 'preserve', noEmit: true, declaration: false, rootDir: ROOT };
    writeFileSync(
      join(folder, 'tsconfig.json'),
      JSON.stringify({ extends: '../../tsconfig.json', compilerOptions, include: ['.'], exclude: [] }),
    );
    writeFileSync(join(folder, 'package.json'), '{ "type": "module" }');
  });

  it('compiles, and mistakes in types, bodies, results and state do not', () => {
    expect(run(require.resolve('typescript/bin/tsc'))).toMatchObject({ stdout: '', status: 0 });
  });

  it.each(['accounts.test.ts', 'orders.test.ts', 'local.test.ts'])(
    'that is %s passes, and its process ends by itself',
    (file) => {
      expect(run('--import', 'tsx', file)).toMatchObject({ stderr: '', status: 0 });
    },
  );

  it('that quotes the shop is what the shop has', () => {
    const unindented = (code) => code.replace(/^ +/gm, '');
    const shop = ['orders', 'payments', 'shop.test'].map((name) => readPage(`examples/shop/${name}.ts`)).join();
    const quotes = blocksOf('docs/timers.md', 'js').flatMap(({ code }) => code.split('\n\n'));
    expect(quotes).toHaveLength(5);
    for (const quote of quotes) expect(unindented(shop)).toContain(unindented(quote));
  });

  it('that shows a config is valid', () => {
    expect(blocksOf('docs/config.md', 'json').map(({ code }) => parseConfig(JSON.parse(code)).name)).toEqual(['bank']);
  });
});

describe('the links in the docs', () => {
  const anchorsOf = (page) =>
    [...readPage(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );

  it.each(PAGES)('of %s lead somewhere', (page) => {
    const broken = [...readPage(page).matchAll(/\]\((?!https:)([^)#]*)#?([^)]*)\)/g)].filter(([, path, anchor]) => {
      const target = path ? join(dirname(page), path) : page;
      return !existsSync(join(ROOT, target)) || (anchor && !anchorsOf(target).includes(anchor));
    });
    expect(broken.map(([link]) => link)).toEqual([]);
  });
});
