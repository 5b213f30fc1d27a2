import { Annotations, Match } from 'aws-cdk-lib/assertions';
import { Rule } from 'aws-cdk-lib/aws-events';
import { Bucket } from 'aws-cdk-lib/aws-s3';
import { Laneway } from 'laneway/cdk';
import { CONFIG, newStack } from './synth';

const contextIn = (stack, id, more = {}) =>
  new Laneway(stack, id, { config: { ...CONFIG, ...more }, alarms: false, dashboard: false });
const ruleIn = (stack, id) => new Rule(stack, id, { eventPattern: { source: ['payments'] } });

it('warns of each source and followed type that nothing would get, and of no other', () => {
  const stack = newStack();
  const routes = [...CONFIG.routes, { type: 'ObjectRemoved:Delete', to: 'reports' }];
  const bank = contextIn(stack, 'Bank', { routes, subscriptions: { 'Order*': ['reports'] } });
  bank.addSource('Routed', { rule: ruleIn(stack, 'One'), key: '$.detail.id', type: 'Deposit' });
  bank.addSource('Unrouted', { rule: ruleIn(stack, 'Two'), key: 'detail.id', type: 'Paid' });
  bank.addSource('Created', { bucket: new Bucket(stack, 'Uploads') });
  bank.addSource('Removed', { bucket: new Bucket(stack, 'Archive'), events: ['s3:ObjectRemoved:*'] });
  const shop = contextIn(stack, 'Shop');
  bank.follow(shop, { types: ['OrderPlaced', 'Shipped'] });
  shop.follow(bank);
  const warnings = Annotations.fromStack(stack).findWarning('*', Match.stringLikeRegexp('parked|dropped'));
  const named = warnings.flatMap(({ entry }) => /"([^"]+)"/.exec(entry.data)[1]);
  expect(named.sort()).toEqual(['*', 'ObjectCreated:*', 'Paid', 'Shipped']);
});

it.each([
  ['orderId', /no field "orderId".*'detail.orderId'/],
  [{ attribute: 'orderId' }, /no attributes/],
])("refuses the key %j, which a rule's events cannot have", (key, problem) => {
  const stack = newStack();
  expect(() => contextIn(stack, 'Bank').addSource('Paid', { rule: ruleIn(stack, 'Rule'), key })).toThrow(problem);
});
