import { readEntry } from '../../lib/protocol/entry';
import { eventDeduplicationId, onTopic, topicTag } from '../../lib/protocol/key';
import { prepare } from '../../lib/protocol/outgoing';
import { formatLineage, lineageOf } from '../../lib/protocol/id-lineage';

const BANK = 'arn:aws:sns:eu-west-1:111111111111:bank.fifo';

/** An event of the bank, as it is read in the context that has this topic. */
function arrivalIn(ownTopicArn, ids) {
  const draft = { type: 'Paid', key: 'k', ...ids, deduplicationId: eventDeduplicationId(ids.id) };
  const { body, group, deduplicationId, attributes } = prepare(draft, 'event');
  const wrapped = Object.entries(attributes).map(([name, { type, value }]) => [name, { Type: type, Value: value }]);
  const envelope = JSON.stringify({ TopicArn: BANK, Message: body, MessageAttributes: Object.fromEntries(wrapped) });
  const queued = { body: envelope, group, deduplicationId: onTopic(topicTag(BANK), deduplicationId), attributes: {} };
  return readEntry({ ...queued, sequence: '1', sentAt: 0 }, ownTopicArn).message;
}

it('an event keeps its ids in its own context, and in a follower they name its topic in a way that never changes', () => {
  const ids = { id: 'e1', formerIds: ['e0'] };
  expect(arrivalIn(BANK, ids)).toMatchObject(ids);
  expect(arrivalIn('another', ids)).toMatchObject({ id: 'from~OCKy9wJY~e1', formerIds: ['from~OCKy9wJY~e0'] });
});

it("a follower can still tell which of a handler's events are copies of each other", () => {
  const lineage = { stem: 's'.repeat(43), origin: { sentAt: 5, spanMs: 7 }, choices: '@bbbbb.' };
  const { id } = arrivalIn('another', { id: formatLineage(lineage) });
  expect(lineageOf(id)).toEqual({ ...lineage, stem: arrivalIn('another', { id: lineage.stem }).id });
});

it('an event of protocol 1 is published under the deduplication id that it has', () => {
  expect(onTopic(topicTag(BANK), 'e1')).toBe('e1');
});
