// Builds dist/: the library, the command, the console's page and the Lambda bundles.
// `--no-types` skips the declarations, which are slow.
import { execFileSync } from 'node:child_process';
import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { build } from 'esbuild';
import { buildConsole } from './build-console.mjs';

process.chdir(join(import.meta.dirname, '..'));

const sources = (folder) => readdirSync(folder, { recursive: true }).filter((file) => /(?<!\.d)\.ts$/.test(file));
const common = { absWorkingDir: process.cwd(), platform: 'node', target: 'node20', logLevel: 'warning' };
// Names stay, for stack traces. `keepNames` would restore minified ones at run time, which costs a fifth more CPU.
const bundled = { ...common, bundle: true, minifyWhitespace: true, minifySyntax: true, mainFields: ['module', 'main'] };

const [command] = await Promise.all([
  // ES modules, since only those can be split: each subcommand loads no more than it needs.
  build({
    ...bundled,
    format: 'esm',
    splitting: true,
    entryPoints: {
      laneway: 'lib/cli/main.ts',
      emulators: 'lib/hosting/local/worker.ts',
      stack: 'lib/hosting/local/stack-worker.ts',
    },
    external: ['fauxqs', 'dynalite'],
    banner: { js: "import { createRequire } from 'node:module'; const require = createRequire(import.meta.url);" },
    outdir: 'dist/bin',
    metafile: true,
  }),
  build({
    ...common,
    format: 'cjs',
    entryPoints: sources('lib')
      .filter((file) => !/^(cli|console|hosting.local)\b/.test(file))
      .map((file) => join('lib', file)),
    outbase: 'lib',
    outdir: 'dist/lib',
  }),
  build({
    ...bundled,
    format: 'cjs',
    target: 'node24',
    entryPoints: sources('lambdas').map((file) => ({
      in: join('lambdas', file),
      out: file.replace(/\.ts$/, '/index'),
    })),
    outdir: 'dist/lambdas',
  }),
  buildConsole(),
]);

writeFileSync('dist/bin/package.json', '{ "type": "module" }\n');

if (!process.argv.includes('--no-types')) {
  // Chunks are named by their contents. A quick build leaves the old ones to any command that is still running.
  for (const file of readdirSync('dist/bin').filter((name) => name.endsWith('.js'))) {
    if (!command.metafile.outputs[`dist/bin/${file}`]) rmSync(join('dist/bin', file));
  }
  const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
  execFileSync(process.execPath, [tsc, '--emitDeclarationOnly', '--noCheck'], { stdio: 'inherit' });
}
