import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { DynamoDB } from '@aws-sdk/client-dynamodb';
import { SNS } from '@aws-sdk/client-sns';
import { SQS } from '@aws-sdk/client-sqs';
import { startEmulators } from '../support/emulators';
import { startGateway } from './gateway';
import { Iam, REGION } from './iam';
import { lambdaApi, type LambdaFunction } from './lambda';

const CLI = join(__dirname, '../../dist/bin/laneway.js');
/** The templates' schedules tick once a minute, which no test can wait for. */
const TICK_MS = 4000;

/** An AWS account on loopback. Its own clients stand for CloudFormation, and are never denied. */
export class Account {
  readonly iam = new Iam();
  /** By ARN. Deleted ones stay, since their invocations run on. */
  readonly functions = new Map<string, LambdaFunction>();
  /** By ARN. */
  readonly mappings = new Map();
  /** By logical id, what each schedule does. */
  readonly schedules = new Map();
  /** The quota of concurrent executions. It limits only what can be reserved. */
  concurrency = 1000;
  /** Whether the schedules fire. Without them, only a call can start a shift. */
  ticks = true;
  /** By path: who waits for a custom resource's answer. */
  readonly answers = new Map();
  sqs: SQS;
  sns: SNS;
  dynamodb: DynamoDB;
  gateway;
  private emulators;
  private ticker;

  static async open() {
    const account = new Account();
    account.emulators = await startEmulators();
    const endpoint = account.emulators.url;
    account.sqs = new SQS({ endpoint, useQueueUrlAsEndpoint: false });
    account.sns = new SNS({ endpoint });
    account.dynamodb = new DynamoDB({ endpoint });
    account.gateway = await startGateway(account.iam, endpoint, {
      lambda: lambdaApi(account),
      answer({ url, headers }, body) {
        // S3 refuses a content type that the URL was not signed for, and CloudFormation a long answer.
        if (headers['content-type'] || body.length > 4096) return 403;
        account.answers.get(url)?.(JSON.parse(body));
        return 200;
      },
    });
    account.ticker = setInterval(() => account.ticks && account.tick(), TICK_MS);
    return account;
  }

  /** Fires every schedule, and resolves when the invocations have ended. */
  tick() {
    return Promise.all([...this.schedules.values()].flatMap((fire) => fire()));
  }

  optionsOf(role: string) {
    return { region: REGION, endpoint: this.gateway.url, credentials: { accessKeyId: role, secretAccessKey: 'local' } };
  }

  environmentOf(role: string) {
    return {
      AWS_REGION: REGION,
      AWS_ACCESS_KEY_ID: role,
      AWS_SECRET_ACCESS_KEY: 'local',
      AWS_ENDPOINT_URL: this.gateway.url,
      AWS_CONFIG_FILE: process.env.AWS_CONFIG_FILE,
      AWS_SHARED_CREDENTIALS_FILE: process.env.AWS_SHARED_CREDENTIALS_FILE,
      AWS_EC2_METADATA_DISABLED: 'true',
    };
  }

  /** Runs the `laneway` command under a role, and returns what it prints for --json. */
  async laneway(role: string, context: string, ...args: string[]) {
    const env = { ...this.environmentOf(role), LANEWAY_CONTEXT: context };
    const { stdout } = await promisify(execFile)(process.execPath, [CLI, ...args, '--json'], { env, timeout: 90_000 });
    return JSON.parse(stdout);
  }

  /** Waits until `check` passes. A denied call ends the wait, since it is the likelier cause of a failure. */
  async eventually(check: () => unknown, withinMs = 90_000) {
    for (const deadline = Date.now() + withinMs; ; await sleep(250)) {
      expect(this.iam.denied).toEqual([]);
      try {
        return await check();
      } catch (error) {
        if (Date.now() < deadline) continue;
        const troubles = [...this.functions.values()].flatMap(({ errors, lines }) => [
          ...errors,
          ...lines.filter(({ level, line }) => level === 'WARN' || line).slice(-5),
        ]);
        throw new Error(`${error.message}\nThe functions said: ${JSON.stringify(troubles, undefined, 1)}`, {
          cause: error,
        });
      }
    }
  }

  async close() {
    clearInterval(this.ticker);
    await Promise.all([...this.mappings.values()].map((mapping) => mapping.stop()));
    this.gateway.close();
    await Promise.all([...this.functions.values()].map((fn) => fn.close()));
    for (const client of [this.sqs, this.sns, this.dynamodb]) client.destroy();
    await this.emulators.stop();
  }
}
