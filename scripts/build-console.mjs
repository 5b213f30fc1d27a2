// Bundles the console's page into dist/console, with all that it needs, so that it fetches nothing from elsewhere.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';

const SOURCE = 'lib/console/ui';
const OUTPUT = 'dist/console';

export async function buildConsole() {
  const { metafile } = await build({
    absWorkingDir: process.cwd(),
    entryPoints: ['main.tsx', 'styles/styles.css', 'index.html', 'icon.svg'].map((file) => join(SOURCE, file)),
    entryNames: '[name]',
    assetNames: '[name]',
    loader: { '.html': 'copy', '.svg': 'copy', '.woff2': 'file' },
    bundle: true,
    minify: true,
    format: 'esm',
    target: 'es2023',
    legalComments: 'none',
    logLevel: 'warning',
    outdir: OUTPUT,
    metafile: true,
  });
  writeFileSync(join(OUTPUT, 'LICENSES.txt'), licensesOf(Object.keys(metafile.inputs)));
}

/** The bundled packages are not installed with Laneway, so their licences go with the bundle. */
function licensesOf(files) {
  const folders = new Set(files.flatMap((file) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? []));
  const notices = [...folders].sort().map((folder) => {
    const { name, version, license } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
    const texts = readdirSync(folder).filter((file) => /^licen[cs]e/i.test(file));
    return [`${name} ${version} (${license})`, ...texts.map((file) => readFileSync(join(folder, file), 'utf8'))];
  });
  return notices.flat().join('\n\n');
}
