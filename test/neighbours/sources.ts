// The hub's sources: each a queue, with the production function behind a mapping, and messages as AWS's services write them.
import { sourceFeeder } from '../../lib/sources/feeder';
import { runMapping } from '../model/mapping';

const SETTINGS = {
  Rule: { key: 'detail.key' },
  // Two sources of one topic, each of which makes a command of its own from every message.
  Scan: { key: 'key', type: 'Scan', isFromTopic: true },
  Index: { key: 'key', type: 'Index', isFromTopic: true },
  Jobs: { key: { attribute: 'key' }, id: 'name' },
  Bucket: { key: 's3.object.key' },
};

/** What can be wrong with a job, and the reason that it must be parked with. */
const FLAWS = [
  [/source Jobs .* no key .* in the attribute key/, ({ attributes }) => delete attributes.key],
  [/source Jobs .* no type/, ({ attributes }) => delete attributes.type],
  [/source Jobs .* no id .* not JSON/, (message) => (message.body = `<job>${message.body}</job>`)],
];

const text = (value) => ({ type: 'String', value });

export class Sources {
  /** The execution environment of each source's function. */
  readonly feeders = new Map();
  private readonly queues;

  constructor(private readonly sim) {
    const { hub } = sim.worlds;
    this.queues = Object.fromEntries(Object.keys(SETTINGS).map((name) => [name, hub.createQueue(`source-${name}`)]));
    this.replaceDead();
  }

  get isIdle() {
    return Object.values(this.queues).every(({ depth }) => depth === 0);
  }

  replaceDead() {
    const { hub } = this.sim.worlds;
    for (const [name, settings] of Object.entries(SETTINGS)) {
      if (this.feeders.get(name)?.alive) continue;
      const process = hub.spawn(`source-${name}`);
      const { entryQueueUrl } = hub.deployment;
      const feed = sourceFeeder(process.ports, { name, entryQueueUrl, isFromTopic: false, ...settings });
      const handler = (batch) => feed(batch.map((one) => ({ ...one, messageId: messageIdOf(name, one) })));
      runMapping(hub, process, { url: this.queues[name].url, visibilitySeconds: 20, handler });
      this.feeders.set(name, process);
    }
  }

  /** Has one of the sources deliver a message for the key. Returns the function that delivers it again. */
  deliver(key, body) {
    const { random, spans, ledger } = this.sim;
    const { name } = body;
    const attributes = spans.attributesFor(name);
    const applied = (...names) =>
      ledger.expect(
        key,
        names.map((one) => ['hub', 'billing', one]),
      );
    const toQueue = (source, message) => deliverTo(this.queues[source], message);
    switch (random.pick(['rule', 'topic', 'job', 'flawed', 'bucket'])) {
      case 'rule': {
        applied(name);
        const event = { ...body, id: `event ${name}`, 'detail-type': 'Paid', detail: { key } };
        return toQueue('Rule', { body: JSON.stringify(event), attributes });
      }
      case 'topic': {
        applied(name, name);
        // The model's standard topic may lose a delivery, so the envelope is written here.
        const envelope = JSON.stringify({
          ...{ TopicArn: 'arn:aws:sns:model:000000000000:uploads', MessageId: `notice ${name}` },
          Message: JSON.stringify({ ...body, key }),
          MessageAttributes: { traceparent: { Type: 'String', Value: attributes.traceparent.value } },
        });
        return random.pick(['Scan', 'Index'].map((source) => toQueue(source, { body: envelope })));
      }
      case 'bucket': {
        const names = [name, `${name}b`];
        applied(...names);
        const Records = names.map((sequencer) => ({
          ...{ ...body, name: sequencer, caller: name, eventSource: 'aws:s3', eventName: 'ObjectCreated:Put' },
          s3: { bucket: { name: 'files' }, object: { key: encodeURIComponent(key).replaceAll('%20', '+'), sequencer } },
        }));
        return toQueue('Bucket', { body: JSON.stringify({ Records }), attributes });
      }
      case 'job':
        applied(name);
        return toQueue('Jobs', jobOf(key, body, attributes));
      default: {
        const [reason, spoil] = random.pick(FLAWS);
        const message = jobOf(key, body, attributes);
        spoil(message);
        ledger.expectParked(message.body, reason);
        return toQueue('Jobs', message);
      }
    }
  }
}

/** AWS's services try until the queue has taken the message. Returns the function that delivers it again. */
function deliverTo(queue, message) {
  const deliver = () => void (queue.send([message])[0] && deliver());
  deliver();
  return deliver;
}

const jobOf = (key, body, attributes) => ({
  body: JSON.stringify(body),
  attributes: { ...attributes, key: text(key), type: text('Job') },
});

/** The model's receipt handle is the queue, the message's number and the receive's, with "#" between them. */
const messageIdOf = (source, { handle }) => `${source}-${handle.split('#')[1]}`;
