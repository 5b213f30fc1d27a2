import { Count, defaultWorld, Delays, every } from '../faults/kit';
import { range } from '../stories/kit';
import { burst, workWithId } from './kit';

const counting = (Work) => ({ aggregate: { name: 'count' }, handlers: { Work } });
const requestWithId = (client, n) => client.request('Work', 'k', { n }, { id: `id-${n}` });

describe('a busy key', () => {
  it('answers a pack of requests whose results come to many megabytes', async () => {
    const world = await defaultWorld([counting((command, ctx) => `${Count(command, ctx)}`.padEnd(20_000))]);
    const answers = await burst(world, 500, (client) => client.request('Work', 'k', {}));
    expect(answers.map(({ value }) => Number(value))).toEqual(range(500, 1));
  });

  it('goes on after one command that sends many megabytes', async () => {
    const Work = (_command, ctx) =>
      range(40).forEach((n) => ctx.send('Page', `to-${n}`, { text: 'x'.repeat(200_000) }));
    const world = await defaultWorld([{ aggregate: { name: 'count' }, handlers: { Work, Page: Count } }]);
    await world.send('Work', 'k');
    await world.untilIdle(30_000);
    expect(range(40).map((n) => world.inspect.state('count', `to-${n}`))).toEqual(Array(40).fill(1));
  });

  it("catches up after a slow command, when its requests have their callers' ids", async () => {
    const Work = (command, ctx, process) => (command.body.n === 100 ? process.sleep(2000) : Count(command, ctx));
    const world = await defaultWorld([counting(Work)]);
    const client = await world.startClient('api');
    let waiting = 0;
    every(world, 4, (n) => {
      waiting++;
      void requestWithId(client, n).then(() => waiting--);
    });
    await world.advance(7000);
    expect(waiting).toBeLessThan(100);
  });

  it('still answers hundreds of requests that SQS has dropped as repeats', async () => {
    const world = await defaultWorld([counting(Count)]);
    for (const n of range(400)) await world.withClient((client) => workWithId(client, n));
    await world.untilIdle();
    // A sender that cannot pack leaves it to SQS to drop each repeat.
    const { store } = world.ports;
    const { get } = store;
    store.get = (key) => (key.pk === 'packing' ? Promise.resolve(undefined) : get(key));
    const answers = await burst(world, 400, requestWithId);
    expect(answers.map(({ status }) => status)).toEqual(Array(400).fill('applied'));
  });
});

describe('keys whose packs take a round trip for each command', () => {
  it('do not keep the other keys out of the router, and lose nothing', async () => {
    const delays = new Delays();
    const routes = [
      { type: 'Print', to: 'out' },
      { type: '*', to: 'a' },
    ];
    const config = { endpoints: { a: {}, out: { external: true } }, routes };
    const world = await defaultWorld([{ handlers: { Ping: delays.called } }], { config });
    const [keys, each] = [12, 600];
    const print = (client, n) => client.send('Print', `k${n % keys}`, { n, text: 'x'.repeat(1500) });
    await burst(world, keys * each, print);
    const stop = every(world, 200, (n) => delays.send(world, 'Ping', `other-${n}`));
    const printer = world.queue(world.deployment.laneUrls.out[0]);
    await world.until(() => printer.depth === keys * each);
    stop();
    expect(delays.percentileMs(1)).toBeLessThan(1000);
    const printed = printer.peek().map(({ message }) => JSON.parse(message.body).n);
    expect(printed.toSorted((a, b) => (a % keys) - (b % keys))).toEqual(
      range(keys).flatMap((key) => range(each).map((n) => n * keys + key)),
    );
  });
});
