import { join } from 'node:path';
import { Duration, RemovalPolicy, Stack, Validations } from 'aws-cdk-lib';
import { Rule, Schedule } from 'aws-cdk-lib/aws-events';
import { LambdaFunction } from 'aws-cdk-lib/aws-events-targets';
import { Role, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import { Architecture, Runtime } from 'aws-cdk-lib/aws-lambda';
import { NodejsFunction } from 'aws-cdk-lib/aws-lambda-nodejs';
import type { Construct } from 'constructs';
import { LambdaNodes, Laneway, type LanewayConfig } from 'laneway/cdk';
import config from './laneway.json';

export class BankStack extends Stack {
  readonly bank: Laneway;

  constructor(scope: Construct, id: string) {
    super(scope, id);
    this.bank = new Laneway(this, 'Bank', {
      config: config as LanewayConfig,
      // The money is not real, so `cdk destroy` leaves nothing behind. The default is to retain.
      removalPolicy: RemovalPolicy.DESTROY,
    });

    const nodes = { laneway: this.bank, memorySize: 256 };
    new LambdaNodes(this, 'Accounts', {
      ...nodes,
      endpoint: 'accounts',
      entry: join(__dirname, 'lambda-accounts.ts'),
    });
    new LambdaNodes(this, 'Reports', {
      ...nodes,
      endpoint: 'reports',
      entry: join(__dirname, 'lambda-reports.ts'),
    });
    this.addTeller();
  }

  /** Sends a few commands once an hour, so that the dashboard has something to show and the bank mostly sleeps. */
  private addTeller(): void {
    const role = new Role(this, 'TellerRole', { assumedBy: new ServicePrincipal('lambda.amazonaws.com') });
    const teller = new NodejsFunction(this, 'Teller', {
      entry: join(__dirname, 'lambda-teller.ts'),
      bundling: { bundleAwsSDK: true },
      runtime: Runtime.NODEJS_24_X,
      architecture: Architecture.ARM_64,
      memorySize: 256,
      timeout: Duration.seconds(30),
      environment: { LANEWAY_CONTEXT: this.bank.context },
      logGroup: this.bank.logGroup,
      role,
    });
    this.bank.logGroup.grantWrite(role);
    this.bank.grantSend(role);
    Validations.of(teller).acknowledge({ id: 'AwsSolutions-L1', reason: "It runs on the same Node as Laneway's own." });

    const targets = [new LambdaFunction(teller)];
    new Rule(this, 'EveryHour', { schedule: Schedule.rate(Duration.hours(1)), targets }).node.addDependency(this.bank);
  }
}
