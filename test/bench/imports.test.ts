// The benchmarks, the soak and the upgrade test are neither typed nor run in CI, so a renamed export would break them unseen.
import { buildSync } from 'esbuild';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';

it('the long runs import only what exists', () => {
  const entryPoints = ['bench', 'processes', 'upgrade']
    .map((folder) => join(__dirname, '..', folder))
    .flatMap((folder) => readdirSync(folder, { recursive: true }).map((file) => join(folder, file)))
    .filter((file) => /(?<!\.test)\.ts$/.test(file));
  const options = { bundle: true, splitting: true, format: 'esm', packages: 'external', platform: 'node' } as const;
  const { errors } = buildSync({ ...options, entryPoints, outdir: 'unused', write: false, logLevel: 'silent' });
  expect([errors, entryPoints.length > 50]).toEqual([[], true]);
});
