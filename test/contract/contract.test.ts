// What the model and the emulators must agree on. test/model/model.test.ts has what only the model does.
import { isAfter } from '../../lib/protocol/position';
import { emulatorBackend, modelBackend, type Backend } from './backends';

const message = (group, body, more = {}) => ({ group, body, deduplicationId: `${group}-${body}`, ...more });
const bodies = (messages) => messages.map(({ body }) => body);
const attributes = {
  type: { type: 'String', value: 'Déposer 💶' },
  count: { type: 'Number', value: '42' },
  seal: { type: 'Binary', value: Buffer.from([0, 255, 7]).toString('base64') },
};

describe.each([
  ['the model', modelBackend],
  ['the emulators', emulatorBackend],
])('on %s', (_, start) => {
  let aws: Backend;
  let made = 0;
  beforeAll(async () => void (aws = await start()));
  afterAll(() => aws.close());

  const newQueue = (suffix = '.fifo') => aws.createQueue(`queue-${++made}${suffix}`);
  const receive = (url, { waitSeconds = 0, visibilitySeconds = 60 } = {}) =>
    aws.queues.receive(url, { waitSeconds, visibilitySeconds });
  async function consume(url, count) {
    const all = [];
    while (all.length < count) {
      const batch = await receive(url, { waitSeconds: 10 });
      expect(batch).not.toEqual([]);
      const handles = batch.map(({ handle }) => handle);
      expect(await aws.queues.delete(url, handles)).toEqual(handles.map(() => undefined));
      all.push(...batch);
    }
    return all;
  }

  describe('a FIFO queue', () => {
    let url;
    beforeEach(async () => void (url = await newQueue()));

    it('delivers a group in order, with rising sequence numbers', async () => {
      const sent = ['1', '2', '3'].flatMap((body) => [message('a', body), message('b', body)]);
      expect(await aws.queues.send(url, sent)).toEqual(sent.map(() => undefined));
      const ofA = (await consume(url, 6)).filter(({ group }) => group === 'a');
      expect(bodies(ofA)).toEqual(['1', '2', '3']);
      expect([isAfter(ofA[1], ofA[0]), isAfter(ofA[2], ofA[1])]).toEqual([true, true]);
      expect(await aws.queues.depth(url)).toBe(0);
    });

    it('passes on the ids, the body and attributes of each type', async () => {
      await aws.queues.send(url, [message('a', 'ünï\n€', { deduplicationId: 'id-1', attributes })]);
      const [received] = await receive(url);
      expect(received).toMatchObject({ group: 'a', deduplicationId: 'id-1', body: 'ünï\n€', attributes });
      expect(received.receiveCount).toBe(1);
      expect(received.firstReceivedAt).toBeGreaterThanOrEqual(received.sentAt);
    });

    it('holds back a group while one of it is in flight, and no other group', async () => {
      await aws.queues.send(url, [message('a', '1')]);
      const [first] = await receive(url);
      await aws.queues.send(url, [message('a', '2'), message('b', '3')]);
      expect(bodies(await receive(url))).toEqual(['3']);
      expect(await aws.queues.depth(url)).toBe(3);
      await aws.queues.delete(url, [first.handle]);
      expect(bodies(await receive(url))).toEqual(['2']);
    });

    it('delivers a message again after its visibility timeout, ahead of its followers', async () => {
      await aws.queues.send(url, [message('a', '1')]);
      const [first] = await receive(url, { visibilitySeconds: 1 });
      await aws.queues.send(url, [message('a', '2')]);
      await aws.sleep(1100);
      const [again] = await receive(url, { waitSeconds: 10 });
      expect(again).toMatchObject({ body: '1', receiveCount: 2, sequence: first.sequence });
      expect(again.handle).not.toBe(first.handle);
    });

    it("gives several of a group's messages in one receive, and in the same order when they come again", async () => {
      await aws.queues.send(
        url,
        ['1', '2', '3', '4'].map((body) => message('a', body)),
      );
      const first = await aws.queues.receive(url, { waitSeconds: 0, visibilitySeconds: 1, most: 3 });
      expect(bodies(first)).toEqual(['1', '2', '3']);
      await aws.sleep(1100);
      const [head, ...followers] = await receive(url, { waitSeconds: 10 });
      expect(bodies([head, ...followers])).toEqual(['1', '2', '3', '4']);
      expect(followers.map(({ receiveCount }) => receiveCount)).toEqual([2, 2, 1]);

      await aws.queues.setVisibility(
        url,
        followers.map(({ handle }) => ({ handle, seconds: 0 })),
      );
      expect(await receive(url)).toEqual([]);
      await aws.queues.delete(url, [head.handle]);
      expect(bodies(await receive(url, { waitSeconds: 10 }))).toEqual(['2', '3', '4']);
    });

    it('keeps a message whose delete comes with the handle of an earlier receive', async () => {
      await aws.queues.send(url, [message('a', '1')]);
      const [first] = await receive(url);
      await aws.queues.setVisibility(url, [{ handle: first.handle, seconds: 0 }]);
      expect(bodies(await receive(url, { waitSeconds: 10 }))).toEqual(['1']);
      await aws.queues.delete(url, [first.handle]);
      expect(await aws.queues.depth(url)).toBe(1);
    });

    it('keeps a renewed message hidden past its first timeout', async () => {
      await aws.queues.send(url, [message('a', '1')]);
      const [{ handle }] = await receive(url, { visibilitySeconds: 2 });
      expect(await aws.queues.setVisibility(url, [{ handle, seconds: 60 }])).toEqual([undefined]);
      await aws.sleep(2100);
      expect(await receive(url)).toEqual([]);
    });

    it('accepts and drops a repeated id, also after the first copy is deleted', async () => {
      await aws.queues.send(url, [message('a', '1')]);
      await consume(url, 1);
      expect(await aws.queues.send(url, [message('a', '1'), message('a', '2')])).toEqual([undefined, undefined]);
      expect(bodies(await consume(url, 1))).toEqual(['2']);
    });

    it('ends a long poll with the message that arrives, or else with nothing', async () => {
      expect(await receive(url, { waitSeconds: 1 })).toEqual([]);
      const poll = receive(url, { waitSeconds: 20 });
      await aws.sleep(100);
      await aws.queues.send(url, [message('a', '1')]);
      expect(bodies(await poll)).toEqual(['1']);
    });

    it('gives at most ten messages a receive', async () => {
      for (const body of ['1', '2'])
        await aws.queues.send(
          url,
          [...'abcdef'].map((key) => message(key + body, body)),
        );
      expect(await receive(url)).toHaveLength(10);
    });

    it('takes a batch of 1 MiB, and refuses a byte more for good', async () => {
      const half = (id, extra) => message(id, 'x'.repeat(2 ** 19 + extra), { deduplicationId: id });
      expect(await aws.queues.send(url, [half('a', 0), half('b', 0)])).toEqual([undefined, undefined]);
      await expect(aws.queues.send(url, [half('c', 0), half('d', 1)])).rejects.toMatchObject({ transient: false });
      expect(await aws.queues.depth(url)).toBe(2);
    });

    it('refuses an empty batch and one of eleven', async () => {
      const eleven = [...'abcdefghijk'].map((key) => message(key, '1'));
      await expect(aws.queues.send(url, eleven)).rejects.toMatchObject({ service: 'SQS', transient: false });
      await expect(aws.queues.send(url, [])).rejects.toMatchObject({ service: 'SQS', transient: false });
    });

    it('fails only the entry that has a forbidden character', async () => {
      const sent = [message('a', '1'), message('b', '\0', { deduplicationId: 'b' }), message('c', '3')];
      const outcomes = await aws.queues.send(url, sent);
      expect(outcomes.map((outcome) => outcome?.transient)).toEqual([undefined, false, undefined]);
    });

    it('refuses calls for good if it does not exist', async () => {
      const missing = url.replace('queue-', 'missing-');
      await expect(receive(missing)).rejects.toMatchObject({ code: 'QueueDoesNotExist', transient: false });
    });
  });

  describe('a standard queue', () => {
    it('delivers equal messages twice, with no group or sequence', async () => {
      const url = await newQueue('');
      await aws.queues.send(url, [{ body: 'x' }, { body: 'x' }]);
      const bare = { body: 'x', group: '', deduplicationId: '', sequence: '' };
      expect(await consume(url, 2)).toMatchObject([bare, bare]);
    });
  });

  describe('a topic', () => {
    it('delivers raw to a standard queue', async () => {
      const url = await newQueue('');
      const arn = await aws.createTopic(`topic-${made}`, { url, raw: true });
      expect(await aws.topics.publish(arn, [{ body: '{"beat":1}', attributes }])).toEqual([undefined]);
      expect(await consume(url, 1)).toMatchObject([{ body: '{"beat":1}', attributes }]);
    });

    it('if FIFO, delivers envelopes in order under the same ids, and drops repeats', async () => {
      const url = await newQueue();
      const arn = await aws.createTopic(`topic-${made}.fifo`, { url, raw: false });
      await aws.topics.publish(arn, [message('a', '1', { attributes: { type: attributes.type } })]);
      await aws.topics.publish(arn, [message('a', '1'), message('a', '2')]);
      const received = await consume(url, 2);
      expect(received.map(({ group, deduplicationId }) => [group, deduplicationId])).toEqual([
        ['a', 'a-1'],
        ['a', 'a-2'],
      ]);
      expect(JSON.parse(received[0].body)).toMatchObject({
        Type: 'Notification',
        TopicArn: arn,
        Message: '1',
        MessageAttributes: { type: { Type: 'String', Value: attributes.type.value } },
      });
    });

    it('says whether it has a second subscriber', async () => {
      const subscriber = async () => ({ url: await newQueue(''), raw: true });
      const [first, second] = [await subscriber(), await subscriber()];
      const arn = await aws.createTopic(`topic-${made}`, first);
      expect(await aws.topics.hasOneSubscriber(arn)).toBe(true);
      await aws.createTopic(`topic-${made}`, second);
      expect(await aws.topics.hasOneSubscriber(arn)).toBe(false);
    });

    it('refuses a message over 256 KiB', async () => {
      const url = await newQueue('');
      const arn = await aws.createTopic(`topic-${made}`, { url, raw: true });
      const publish = (bytes) => aws.topics.publish(arn, [{ body: 'x'.repeat(bytes) }]).catch((error) => [error]);
      expect(await publish(262_144)).toEqual([undefined]);
      expect(await publish(262_145)).toMatchObject([{ service: 'SNS', transient: false }]);
    });
  });

  describe('the table', () => {
    let pk;
    beforeEach(() => void (pk = `partition-${++made}`));
    const item = (rev, more = {}) => ({ pk, sk: 'one', rev, data: `data ${rev}`, ...more });
    const stored = () => aws.store.get({ pk, sk: 'one' });
    async function pages(query) {
      const all = [];
      let after;
      do {
        const page = await aws.store.query(pk, { ...query, after });
        all.push(page.items.map(({ sk }) => sk));
        after = page.next;
      } while (after !== undefined);
      return all;
    }

    it('returns an item as it was put, and nothing for another key', async () => {
      const expiresAt = 4_000_000_000;
      await aws.store.put(item('r1', { blob: Uint8Array.of(0, 255), expiresAt }));
      const { blob, ...rest } = await stored();
      expect([[...blob], rest]).toEqual([[0, 255], item('r1', { expiresAt })]);
      expect(await aws.store.get({ pk, sk: 'two' })).toBeUndefined();
    });

    it('lets one of several writers create an item, and one replace it', async () => {
      const race = (revs, ifRev) => Promise.all(revs.map((rev) => aws.store.put(item(rev), ifRev)));
      expect((await race(['a', 'b', 'c'], null)).filter(Boolean)).toHaveLength(1);
      const outcomes = await race(['d', 'e', 'f'], (await stored()).rev);
      expect(outcomes.filter(Boolean)).toHaveLength(1);
      expect((await stored()).rev).toBe('def'[outcomes.indexOf(true)]);
    });

    it('accepts a write that is repeated, until another follows it', async () => {
      const outcomes = [];
      for (const [rev, ifRev] of [
        ['a', null],
        ['a', null],
        ['b', 'a'],
        ['b', 'a'],
        ['a', null],
      ]) {
        outcomes.push(await aws.store.put(item(rev), ifRev));
      }
      expect(outcomes).toEqual([true, true, true, true, false]);
    });

    it('does not replace a revision of an item that is gone', async () => {
      expect(await aws.store.put(item('b'), 'a')).toBe(false);
      expect(await stored()).toBeUndefined();
    });

    it('deletes only the named revision, and calls a missing item deleted', async () => {
      await aws.store.put(item('a'));
      const remove = (rev) => aws.store.delete({ pk, sk: 'one' }, rev);
      expect([await remove('b'), await remove('a'), await remove('a')]).toEqual([false, true, true]);
      expect(await stored()).toBeUndefined();
    });

    it('pages through a prefix in both directions', async () => {
      for (const sk of ['b#2', 'a', 'b#10', 'c', 'b#1']) await aws.store.put(item('r', { sk }));
      expect(await pages({ prefix: 'b#', limit: 2 })).toEqual([['b#1', 'b#10'], ['b#2']]);
      expect(await pages({ prefix: 'b#', limit: 2, descending: true })).toEqual([['b#2', 'b#10'], ['b#1']]);
      expect(await pages({ limit: 5 })).toEqual([['a', 'b#1', 'b#10', 'b#2', 'c'], []]);
    });

    it('sorts keys by their UTF-8 bytes', async () => {
      for (const sk of ['💶', '\uff21', 'z']) await aws.store.put(item('r', { sk }));
      expect(await pages({})).toEqual([['z', '\uff21', '💶']]);
    });

    it('ends a page at 1 MB', async () => {
      for (const sk of 'abcde') await aws.store.put(item('r', { sk, data: 'x'.repeat(390_000) }));
      const found = await pages({});
      expect(found.length).toBeGreaterThan(1);
      expect(found.flat()).toEqual([...'abcde']);
    });

    it('refuses for good an item over 400 KB, and an empty or long key', async () => {
      expect(await aws.store.put(item('r', { data: 'x'.repeat(409_000) }))).toBe(true);
      for (const bad of [{ data: 'x'.repeat(409_600) }, { sk: '' }, { sk: 'x'.repeat(1025) }]) {
        await expect(aws.store.put(item('r', bad))).rejects.toMatchObject({ service: 'DynamoDB', transient: false });
      }
    });
  });
});
