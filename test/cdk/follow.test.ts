import { Topic } from 'aws-cdk-lib/aws-sns';
import { Laneway } from 'laneway/cdk';
import { CONFIG, newStack, resourcesOf, templateOf } from './synth';

function twoContexts() {
  const stack = newStack();
  const [one, other] = ['One', 'Other'].map((id) => new Laneway(stack, id, { config: CONFIG }));
  return { stack, one, other };
}

describe('following a context', () => {
  it('subscribes the entry queue once the routers know the topic, also where two follow each other', () => {
    const { stack, one, other } = twoContexts();
    one.follow(other, { types: ['Paid', 'Order*'] });
    other.follow(one);
    const template = templateOf(stack);
    const find = (type, start) => resourcesOf(template, type).find(({ id }) => id.startsWith(start));
    const deployment = find('Custom::LanewayDeployment', 'One');
    const topic = stack.resolve(other.eventsTopic.topicArn);
    expect(deployment.Properties.followedTopicArns).toEqual([topic]);
    expect(find('AWS::SNS::Subscription', 'OneFollowing')).toMatchObject({
      DependsOn: expect.arrayContaining([deployment.id]),
      Properties: { TopicArn: topic, RawMessageDelivery: false, FilterPolicy: { type: ['Paid', { prefix: 'Order' }] } },
    });
  });

  it('takes the topic of another Region', () => {
    const { stack, one } = twoContexts();
    one.follow(Topic.fromTopicArn(stack, 'Far', 'arn:aws:sns:eu-north-1:111122223333:far-events.fifo'));
    const subscription = resourcesOf(templateOf(stack), 'AWS::SNS::Subscription').find(({ id }) =>
      /Following/.test(id),
    );
    expect(subscription.Properties.Region).toBe('eu-north-1');
  });

  it('is refused for itself, a second time, a standard topic and a mistyped type', () => {
    const { stack, one, other } = twoContexts();
    expect(() => one.follow(one)).toThrow('already');
    expect(() => other.follow(one, { types: ['Paid '] })).toThrow('has spaces');
    one.follow(other);
    expect(() => one.follow(other.eventsTopic)).toThrow('already');
    expect(() => one.follow(new Topic(stack, 'Plain'))).toThrow('use addSource');
  });
});
