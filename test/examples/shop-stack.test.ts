import { ShopStack } from '../../examples/shop/stack';
import { newApp, resourcesOf, templateOf } from '../cdk/synth';

it("the shop's stack has a function for each endpoint, and tells payments alone where the provider is", () => {
  const app = newApp();
  app.node.setContext('aws:cdk:bundling-stacks', []);
  const functions = resourcesOf(templateOf(new ShopStack(app, 'Shop')), 'AWS::Lambda::Function');
  const providerOf = (name) =>
    functions.find(({ id }) => id.startsWith(name)).Properties.Environment.Variables.PROVIDER_URL;
  expect(['Orders', 'Stock', 'Payments'].map(providerOf)).toEqual([undefined, undefined, { Ref: 'ProviderUrl' }]);
});
