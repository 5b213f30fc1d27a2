import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { erase } from 'laneway/admin';
import { createClient } from 'laneway/client';
import config from '../../examples/bank/laneway.json';
import { accounts } from '../../examples/bank/accounts';
import { checkStateFile, formatStateLine, readStateText } from '../../lib/cli/input/state-file';
import { collect } from '../state/kit';
import { startLocal } from '../support/local';
import { withBank } from './bank';

const EXACT = '{"balance":12345678901234567890.10,"note":"é\\u2028 \\"a b\\""}';

it(
  'state is set, listed, exported into a fresh context with every digit, and erased',
  () =>
    withBank({ ash: accounts }, async (local) => {
      const client = await createClient(local.options);
      for (const key of ['rome', 'Zoë Müller']) await client.request('Deposit', key, { amount: 5 });
      await client.close();
      const [fresh] = await Promise.all([
        startLocal(config, { routers: 0 }),
        local.json('state', 'set', 'account', 'exact', EXACT),
      ]);
      try {
        const [exported, listed, got, misspelt, unknown, absent, unasked] = await Promise.all([
          local.run(['state', 'export', 'account']),
          local.json('state', 'list', 'account'),
          local.run(['state', 'get', 'account', 'exact']),
          local.run(['state', 'list', 'acount']),
          local.run(['state', 'get', 'acount', 'exact']),
          local.run(['state', 'get', 'account', 'nobody']),
          local.run(['erase', 'rome']),
        ]);
        expect(listed).toEqual([{ key: 'Zoë Müller' }, { key: 'exact' }, { key: 'rome' }]);
        expect(exported.stdout.split('\n')[1]).toBe(`{"key":"exact","version":1,"state":${EXACT}}`);
        expect(got.stdout).toContain('"balance": 12345678901234567890.10,');
        expect(misspelt.stderr).toContain('did you mean "account"?');
        expect(unknown).toMatchObject({
          code: 1,
          stderr: expect.stringMatching(/no node has .*did you mean "account"/),
        });
        expect(absent).toMatchObject({ code: 1, stderr: expect.stringContaining('laneway explain nobody') });
        expect(unasked).toMatchObject({ code: 1, stderr: expect.stringContaining('add --yes') });

        const file = join(local.folder, 'accounts.jsonl');
        writeFileSync(file, exported.stdout);
        expect(await fresh.json('state', 'import', 'account', file)).toMatchObject({ imported: 3 });
        const moved = await local.run(['state', 'export', '--bookkeeping', 'account']);
        expect(moved.stdout).toMatch(/^{"key":"Zoë Müller","version":1,"bookkeeping":"{.*exportedFrom/);
        writeFileSync(file, moved.stdout);
        expect(await fresh.json('state', 'import', 'account', file)).toMatchObject({ imported: 3, skipped: 0 });
        const [again, erased, fromCode] = await Promise.all([
          fresh.run(['state', 'export', 'account']),
          local.run(['erase', 'rome', '--yes']),
          erase('Zoë Müller', local.options),
        ]);
        expect(again.stdout).toBe(exported.stdout);
        // No node takes the deposits' events from the lanes of `reports`.
        expect(erased.stdout).toMatch(
          /^Erased 1 state, 1 result\.\n.*queued for reports.*\nIt cannot reach:\n.*queued/,
        );
        expect(fromCode).toMatchObject({ states: 1, complete: true, queuedAt: ['reports'] });
        const { items } = await local.ports.store.scan({ prefixes: ['state#'] });
        expect(items.filter(({ blob }) => blob).map(({ pk }) => pk)).toEqual(['state#exact']);
      } finally {
        await fresh.stop();
      }
    }),
  120_000,
);

it('what `state get --json` prints is not taken for a state', async () => {
  const state = '{"key":"a","version":1,"state":"open"}';
  expect(await readStateText(state, undefined)).toBe(state);
  const printed = formatStateLine({ key: 'a', version: 1, state }, '9c1185a5c5e9fc54');
  await expect(readStateText(printed, undefined)).rejects.toThrow(/give its "state" alone/);
});

describe('a file to import', () => {
  const folder = mkdtempSync(join(tmpdir(), 'laneway-'));
  afterAll(() => rmSync(folder, { recursive: true }));
  const check = async (contents, versionInUse = 1) => {
    writeFileSync(join(folder, 'states.jsonl'), contents);
    return collect((await checkStateFile(join(folder, 'states.jsonl'), versionInUse)).items);
  };

  it('may be saved by Windows, spaced and escaped, and have a long number for a key', async () => {
    expect(
      await check('\ufeff{ "state": { "a": 1.0, "b": "\\u00e9 " }, "key": 12345678901234567890 }\r\n\r\n'),
    ).toEqual([{ key: '12345678901234567890', version: 1, state: '{"a":1.0,"b":"é "}' }]);
  });

  it.each([
    ['{"key":"a"}', 1, /line 2: "state" is missing/],
    ['{"key":"first","version":1,"state":2}', 1, /line 2: it has the key of line 1/],
    ['{"key":"a","version":2,"state":1}', 1, /line 2: it has version 2, and the nodes read up to 1/],
    ['{"key":"a","state":1}', 2, /line 2: "version" is missing/],
    ['{"key":"a","balance":1}', 1, /line 2: "balance" is not a field.*inside "state"/],
    ['{"key":"a","state":{"cut', 1, /line 2: it is not JSON/],
  ])('is refused whole for %s', async (line, versionInUse, why) => {
    const error = await check(`{"key":"first","version":1,"state":1}\n${line}`, versionInUse).catch((thrown) => thrown);
    expect([error.message, ...error.problems]).toEqual([
      expect.stringMatching(/^nothing was imported/),
      expect.stringMatching(why),
    ]);
  });
});
