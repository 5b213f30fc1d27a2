import { SNS } from '@aws-sdk/client-sns';
import { mkdtempSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createClient } from 'laneway/client';
import { startNode } from 'laneway/node';
import { startLocal } from 'laneway/testing';
import { startLocalStack } from '../../examples/bank/story/processes';
import { Child, LANEWAY, runLaneway, until } from '../support/local';

const configOf = (name, more = {}) => ({
  ...{ name, routers: 1, endpoints: { main: { lanes: 1 } } },
  ...{ routes: [{ type: 'Add', to: 'main' }], ...more },
});
const add = (_command, ctx) => (ctx.state = (ctx.state ?? 0) + 1);

const endings = [];
afterEach(async () => {
  for (const end of endings.splice(0).reverse()) await end();
});

async function started(options) {
  const local = await startLocal(options);
  endings.push(local.stop);
  return local;
}

/** Starts a node, and returns a client. */
async function serve({ options }, handlers = {}) {
  const log = { info() {}, warn() {} };
  const aggregate = { name: 'count' };
  const node = await startNode({ ...options, endpoint: 'main', log, aggregate, handlers: { Add: add, ...handlers } });
  const client = await createClient(options);
  endings.push(() => Promise.all([node.stop(), client.close()]));
  return client;
}

describe('a stack that a test starts', () => {
  it("tells a client and a node that use the config's name for the context what to use", async () => {
    const local = await startLocal({ config: { name: 'named', endpoints: { a: { lanes: 1 } } } });
    const options = { ...local.options, context: 'named' };
    const outcomes = await Promise.allSettled([
      createClient(options),
      startNode({ ...options, endpoint: 'a', handlers: {} }),
    ]);
    await local.stop();
    const advice = expect.stringMatching(/no context "named".*laneway-local-/);
    expect(outcomes.map(({ reason }) => reason.message)).toEqual([advice, advice]);
  });

  it("gives a context another's events as events, and takes a new config with its state intact", async () => {
    const environment = { ...process.env };
    const shipping = configOf('shipping', { subscriptions: { Placed: ['main'] } });
    const local = await started({ config: [configOf('orders'), shipping] });
    expect(process.env).toEqual(environment);
    const place = (_command, ctx) => ['Unwanted', 'Placed'].forEach((type) => ctx.publish(type));
    const orders = await serve(local, { Add: place });
    const shipper = await serve(local.context('shipping'), { Placed: add, More: add });
    await orders.request('Add', 'k');
    const sns = new SNS(local.options.aws);
    const outside = { TopicArn: local.env.LANEWAY_EVENTS_TOPIC_ARN, MessageGroupId: 'k', MessageDeduplicationId: 'e' };
    await sns.publish({ ...outside, Message: '{"type":"Placed"}' }).finally(() => sns.destroy());
    await until('both events', async () => (await shipper.state('count', 'k'))?.state === 2);

    const routes = [{ type: 'More', to: 'main' }];
    await local.update({ ...shipping, routes, routers: 2, endpoints: { main: { lanes: 2 }, old: { external: true } } });
    expect(await shipper.request('More', 'k')).toMatchObject({ value: 3 });
    expect(Object.keys(local.context('shipping').externalQueues)).toEqual(['old']);
    await orders.publish('Placed', 'k');
    await until('a later event', async () => (await shipper.state('count', 'k'))?.state === 4);
    const failures = await runLaneway(['failures', '--json'], { env: local.context('shipping').env });
    expect(JSON.parse(failures.stdout)).toEqual([]);
    await expect(local.update(configOf('shiping'))).rejects.toThrow('did you mean "shipping"');
  });

  it.each([
    [/two configs have the name "a"/, { config: [configOf('a'), configOf('a')] }],
    [/"b" is not one of the contexts/, { config: configOf('a'), follows: { a: ['b'] } }],
  ])('is refused with %s', async (problem, options) => {
    await expect(startLocal(options)).rejects.toThrow(problem);
  });

  it('is found again after a restart by a node, which forgets its state, while a router exits', async () => {
    const config = configOf('shop', { routers: 2 });
    const first = await started({ config, routers: 1 });
    const router = new Child(LANEWAY, ['router', '--seat', '2'], { env: first.env });
    endings.push(() => router.end());
    const client = await serve(first);
    for (const value of [1, 2]) expect(await client.request('Add', 'k')).toMatchObject({ value });
    await until('the second router', async () =>
      (await runLaneway(['status'], { env: first.env })).stdout.includes('router-2'),
    );
    await first.stop();
    await started({ config, routers: 1, port: Number(new URL(first.options.aws.endpoint).port) });
    expect(await client.request('Add', 'k')).toMatchObject({ status: 'handled', value: 1 });
    expect([await router.exited, router.stderr]).toEqual([1, expect.stringContaining('has been restarted')]);
  });
});

it('laneway local runs several configs, applies an edit, and outlasts a bad one', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'laneway-'));
  endings.push(() => rmSync(folder, { recursive: true }));
  const save = (name, more = {}) => {
    writeFileSync(join(folder, 'draft'), JSON.stringify(configOf(name, more)));
    renameSync(join(folder, 'draft'), join(folder, name));
    return join(folder, name);
  };
  const { stack, contexts } = await startLocalStack(['--config', save('a'), '--config', save('b'), '--follow', 'b=a']);
  endings.push(() => stack.end());
  save('b', { routes: [{ type: 'New', to: 'mian' }] });
  await until('the refusal', () => /did you mean "main".*b keeps its last config/s.test(stack.stderr));
  save('b', { routes: [{ type: 'New', to: 'main' }] });
  await until('the edit', () => stack.stderr.includes('Applied'));
  const { stdout } = await runLaneway(['routes', '--json'], { env: contexts.b.env });
  expect(JSON.parse(stdout).routes).toMatchObject([{ type: 'New' }]);
});
