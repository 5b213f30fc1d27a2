import { join } from 'node:path';
import { CfnParameter, RemovalPolicy, Stack } from 'aws-cdk-lib';
import type { Construct } from 'constructs';
import { LambdaNodes, Laneway } from 'laneway/cdk';
import config from './laneway.json';

export class ShopStack extends Stack {
  constructor(scope: Construct, id: string) {
    super(scope, id);
    const providerUrl = new CfnParameter(this, 'ProviderUrl', { description: "The payment provider's API" });
    // The orders are not real, so `cdk destroy` leaves nothing behind. The default is to retain.
    const laneway = new Laneway(this, 'Shop', { config, removalPolicy: RemovalPolicy.DESTROY });

    const nodesOf = (endpoint: string) => ({ laneway, endpoint, entry: join(__dirname, `lambda-${endpoint}.ts`) });
    new LambdaNodes(this, 'Orders', nodesOf('orders'));
    new LambdaNodes(this, 'Stock', nodesOf('stock'));
    new LambdaNodes(this, 'Payments', {
      ...nodesOf('payments'),
      environment: { PROVIDER_URL: providerUrl.valueAsString },
    });
  }
}
