// npx cdk deploy --app 'node --import tsx examples/shop/app.ts' --parameters ProviderUrl=https://...
import { App } from 'aws-cdk-lib';
import { ShopStack } from './stack';

new ShopStack(new App(), 'LanewayShop');
