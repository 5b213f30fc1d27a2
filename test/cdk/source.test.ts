import { Duration, Stack } from 'aws-cdk-lib';
import { Rule } from 'aws-cdk-lib/aws-events';
import { Topic } from 'aws-cdk-lib/aws-sns';
import { Queue } from 'aws-cdk-lib/aws-sqs';
import { Laneway } from 'laneway/cdk';
import { CONFIG, newApp, newStack } from './synth';

const app = newApp();
const stack = newStack({}, app);
const laneway = new Laneway(stack, 'Bank', { config: CONFIG });
const topic = new Topic(stack, 'Topic', { fifo: true });

describe('a source', () => {
  it.each(
    [
      [/has no origin.*key: is missing/s, {}],
      [/has queue and topic/, { topic, queue: new Queue(stack, 'Queue'), key: 'a' }],
      [/id: is "a..b".*type: " A" has spaces/s, { topic, key: 'a', id: 'a..b', type: ' A' }],
      [/did you mean "key"/, { topic, keys: 'a' }],
      [/only a bucket/, { topic, key: 'a', filter: { prefix: 'a' } }],
      [
        /visibilityTimeout is 19 s/,
        { queue: new Queue(stack, 'Hasty', { visibilityTimeout: Duration.seconds(19) }), key: 'a' },
      ],
      [/rule: is in another stack/, { rule: new Rule(new Stack(app, 'Other'), 'Rule'), key: 'a' }],
    ].map((row, index) => [...row, index]),
  )('is refused with %s', (problem, props, index) => {
    expect(() => laneway.addSource(`Bad${index}`, props)).toThrow(problem);
  });

  it('keeps the order of a FIFO topic in a FIFO queue', () => {
    expect(laneway.addSource('Ordered', { topic, key: 'a' }).queue.fifo).toBe(true);
  });
});
