import { execFile } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Account } from './account';
import { DeployedStack } from './stack';

const root = join(__dirname, '../..');
const assembly = mkdtempSync(join(tmpdir(), 'laneway-bank-'));
let account;

beforeAll(async () => {
  // cdk.json's build step would rewrite dist/ under the other tests.
  const args = ['synth', '--quiet', '--strict', '--no-lookups', '--build', 'exit 0', '--output', assembly];
  await promisify(execFile)(process.execPath, [join(root, 'node_modules/aws-cdk/bin/cdk'), ...args], { cwd: root });
  account = await Account.open();
}, 120_000);

afterAll(async () => {
  await account?.close();
  rmSync(assembly, { recursive: true, force: true });
});

describe('the bank that cdk.json deploys', () => {
  it("synthesizes offline with no finding of AWS's validator or cdk-nag", () => {
    expect(JSON.parse(readFileSync(join(assembly, 'validation-report.json'), 'utf8')).pluginReports).toEqual([]);
  });

  it('has heartbeats, handled commands and its control items in their table once it is deployed, with nothing else done', async () => {
    const stack = new DeployedStack(account, 'LanewayBank');
    await stack.deploy(assembly);
    const TableName = stack.output('BankContext');
    await account.eventually(async () => {
      const { Items } = await account.dynamodb.scan({ TableName });
      const aggregates = Items.filter(({ pk }) => pk.S.startsWith('state#')).map(({ sk }) => sk.S);
      expect(new Set(aggregates)).toEqual(new Set(['account', 'report']));
      const { Items: moved } = await account.dynamodb.scan({ TableName: `${TableName}-control` });
      // A seat moves when it is next written, which one that stays empty never is. Each of the three functions fills one.
      const kinds = [...new Set(moved.map(({ pk }) => pk.S))].map((pk) => pk.split('#')[0]).sort();
      expect(kinds).toEqual(['lease', ...Array(3).fill('seat'), 'table']);
    });
    expect([...account.functions.values()].flatMap((fn) => fn.errors)).toEqual([]);
  }, 120_000);
});
