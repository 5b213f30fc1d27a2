import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { ROOT } from '../docs/blocks';

/** A small lib/ in which each file imports a type from one other, and the rules that the file breaks. */
const FILES = [
  ['platform/ports.ts', undefined, []],
  ['platform/store/items.ts', '../ports', []],
  ['platform/aws/queues.ts', '@aws-sdk/client-sqs', []],
  ['cdk/laneway.ts', 'aws-cdk-lib', []],
  ['state/store.ts', '../platform/store/items', []],
  ['admin/explain.ts', '../state/store', []],
  ['cli/explain.ts', '../admin/explain', []],
  ['state/repository.ts', './store', []],
  ['lanes/lane.ts', '../state/repository', []],
  ['router/reader.ts', '../state/store', []],
  ['node/one.ts', './other', ['no-cycles']],
  ['node/other.ts', './one', ['no-cycles']],
  ['messaging/upwards.ts', '../lanes/lane', ['layer-of-messaging']],
  ['client/sideways.ts', '../node/one', ['layer-of-client']],
  ['unheard-of/file.ts', '../platform/ports', ['every-folder-has-a-layer']],
  ['router/indirect.ts', '../lanes/lane', ['router-runs-no-handlers']],
  ['cli/status.ts', '../state/store', ['command-goes-through-admin']],
  ['node/construct.ts', 'constructs', ['cdk-only-in-cdk']],
  ['admin/direct.ts', '@aws-sdk/client-sqs', ['aws-sdk-only-behind-ports']],
  ['routing/rules.ts', '../platform/store/items', ['decisions-are-pure']],
  ['node/typo.ts', './missing', ['imports-resolve']],
];

const cwd = mkdtempSync(join(tmpdir(), 'laneway-imports-'));
afterAll(() => rmSync(cwd, { recursive: true }));

it('each rule for imports finds what breaks it, and nothing else', () => {
  symlinkSync(join(ROOT, 'node_modules'), join(cwd, 'node_modules'));
  for (const [file, imported] of FILES) {
    const path = join(cwd, 'lib', file);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, imported ? `import type { Thing } from '${imported}';` : '');
  }
  const args = ['--config', join(ROOT, '.dependency-cruiser.cjs'), '--output-type', 'json', 'lib'];
  const { stdout } = spawnSync(join(ROOT, 'node_modules/.bin/depcruise'), args, { cwd, encoding: 'utf8' });

  // A cycle is reported once, with all its files.
  const found = JSON.parse(stdout).summary.violations.flatMap(({ from, cycle = [{ name: from }], rule }) =>
    cycle.map(({ name }) => `${name} ${rule.name} ${rule.severity}`),
  );
  const expected = FILES.flatMap(([file, , rules]) => rules.map((rule) => `lib/${file} ${rule} error`));
  expect(new Set(found)).toEqual(new Set(expected));
});
