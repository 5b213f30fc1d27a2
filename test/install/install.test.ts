import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { devDependencies } from '../../package.json';
import { blocksOf, ROOT } from '../docs/blocks';
import { Child, until } from '../support/local';

const scratch = mkdtempSync(join(tmpdir(), 'laneway-install-'));
const clone = join(scratch, 'laneway');
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

// What npm tells its scripts about this checkout must not reach the other projects.
const inherited = Object.entries(process.env).filter(
  ([name]) => !/^npm_(package|lifecycle|config_local_prefix)/.test(name),
);
const env = { ...Object.fromEntries(inherited), npm_config_prefer_offline: 'true', npm_config_audit: 'false' };
const shell = async (cwd, script) => (await promisify(execFile)('bash', ['-ec', script], { cwd, env })).stdout;

const readme = (language) => blocksOf('README.md', language).map(({ code }) => code);
const commandsWith = (text) => readme('sh').find((code) => code.includes(text));

const PROGRAM = `
const stack = new cdk.Stack(new cdk.App({ outdir: 'cdk.out' }), 'Mine');
new Laneway(stack, 'Bank', { config: JSON.parse(fs.readFileSync('laneway.json', 'utf8')) });
const { template } = cdk.App.of(stack).synth().getStackByName('Mine');
const functions = Object.values(template.Resources).filter(({ Type }) => Type === 'AWS::Lambda::Function').length;
(async () => {
  const node = await startNode({ endpoint: 'accounts', handlers: { Deposit() { throw new Rejected('closed'); } } });
  const client = await createClient();
  const { status } = await client.request('Deposit', 'k', {});
  await Promise.all([client.close(), node.stop()]);
  console.log(JSON.stringify({ functions, status, testNode: typeof testNode }));
})();
`;
const IMPORTS = [
  ['fs', 'node:fs'],
  ['cdk', 'aws-cdk-lib'],
  ['{ Laneway }', 'laneway/cdk'],
  ['{ Rejected, startNode }', 'laneway/node'],
  ['{ createClient }', 'laneway/client'],
  ['{ testNode }', 'laneway/testing'],
  ['{ erase }', 'laneway/admin'],
];
const TYPED = `
import type { LanewayProps } from 'laneway/cdk';
import { createClient, message } from 'laneway/client';
import type { NodeOptions } from 'laneway/node';
import { testNode } from 'laneway/testing';

const messages = { Deposit: message<{ amount: number }>() };
const options: NodeOptions<typeof messages> = { endpoint: 'a', messages, handlers: { Deposit: ({ body }) => body.amount } };
// @ts-expect-error the amount is no number
void testNode(options).handle('Deposit', 'k', { amount: '1' });
// @ts-expect-error the type is not declared
void createClient({ messages }).then((client) => client.send('Other', 'k'));
// @ts-expect-error the config has no endpoints
export const props: LanewayProps = { config: { name: 'bank' } };
`;

/** The page, each file that it names, and its API answer. */
async function checkConsole({ origin, hash }) {
  const read = async (path, headers) => {
    const response = await fetch(new URL(path, `${origin}/assets/`), { headers });
    expect([path, response.status]).toEqual([path, 200]);
    return response.text();
  };
  const named = (await read('/')).match(/\/assets\/[\w.]+/g);
  const fonts = (await read('styles.css')).match(/[\w-]+\.woff2/g);
  expect([named.length, fonts.length]).toEqual([3, 2]);
  for (const path of [...named, ...fonts]) await read(path);
  const overview = await read('/api/overview', { authorization: hash.replace('#token=', 'Bearer ') });
  expect(JSON.parse(overview).result.name).toBe('bank');
}

/** Follows the README in an empty folder, with the package from `source`. */
async function followReadme(name, source) {
  const cwd = join(scratch, name);
  mkdirSync(cwd);
  const [install, emulators] = commandsWith('npm init')
    .replace('git+file:///path/to/laneway', source)
    .split(/(?=npm install --save-dev)/);
  await shell(cwd, install);
  expect(
    ['aws-cdk-lib', 'fauxqs', 'dynalite', 'react'].filter((extra) => existsSync(join(cwd, 'node_modules', extra))),
  ).toEqual([]);
  writeFileSync(join(cwd, 'laneway.json'), readme('json')[0]);
  writeFileSync(join(cwd, 'accounts.mjs'), readme('js')[0]);
  await expect(shell(cwd, commandsWith('laneway local'))).rejects.toThrow(/npm install --save-dev fauxqs/);
  const others = ['aws-cdk-lib', 'constructs', '@types/node'].map(
    (extra) => `${extra}@${devDependencies[extra].slice(1)}`,
  );
  await shell(cwd, `${emulators.trim()} ${others.join(' ')}`);

  const [, , ...args] = commandsWith('laneway local').trim().split(' ');
  const stack = new Child(join(cwd, 'node_modules/.bin/laneway'), args, { cwd });
  try {
    await until('the local stack', () => existsSync(join(cwd, '.env')));
    const printed = await shell(cwd, `trap 'kill $!; wait' EXIT\n${commandsWith('laneway send')}`);
    expect(printed).toMatch(/"balance": ?5[^]*"balance": ?5/);
    await until("the console's link", () => stack.stderr.includes('#token='));
    await checkConsole(new URL(/http:\S+#token=\S+/.exec(stack.stderr)[0]));

    writeFileSync(
      join(cwd, 'mine.mjs'),
      IMPORTS.map(([names, from]) => `import ${names} from '${from}';`).join('\n') + PROGRAM,
    );
    writeFileSync(
      join(cwd, 'mine.cjs'),
      IMPORTS.map(([names, from]) => `const ${names} = require('${from}');`).join('\n') + PROGRAM,
    );
    for (const file of ['mine.mjs', 'mine.cjs']) {
      expect(JSON.parse(await shell(cwd, `set -a; . ./.env; node ${file}`))).toEqual({
        functions: 4,
        status: 'rejected',
        testNode: 'function',
      });
    }
  } finally {
    await stack.end();
  }
  for (const file of ['typed.mts', 'typed.cts']) writeFileSync(join(cwd, file), TYPED);
  await shell(
    cwd,
    `node ${require.resolve('typescript/bin/tsc')} --noEmit --strict --skipLibCheck --module node20 typed.mts typed.cts >&2`,
  );
}

beforeAll(async () => {
  const built = /^(\.git|node_modules|dist|cdk\.out)$/;
  cpSync(ROOT, clone, { recursive: true, filter: (path) => !built.test(path.slice(ROOT.length + 1)) });
  const author = '-c user.name=test -c user.email=test@example.com -c commit.gpgsign=false';
  await shell(clone, `git init -q && git add -A && git ${author} commit -qm Copy`);
});

describe('in an empty folder, the README, a stack, a node and the types work', () => {
  it('from a git URL', () => followReadme('from-git', `git+${pathToFileURL(clone)}`), 400_000);

  it('from a tarball', async () => {
    symlinkSync(join(ROOT, 'node_modules'), join(clone, 'node_modules'));
    const tarball = (await shell(clone, 'npm pack --silent')).trim().split('\n').at(-1);
    await followReadme('from-tarball', join(clone, tarball));
  }, 400_000);
});
