import { createServer, request } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { changes } from '../../lib/console/changes';
import { listenOnLoopback } from '../../lib/platform/listen';
import { until } from '../support/local';
import { openTab, SETUP_MS, startShop } from './kit';

let shop, launch;
const cleanUps = [];
beforeAll(async () => {
  shop = await startShop({ ash: 'orders' });
  launch = await shop.startConsole();
}, SETUP_MS);
afterAll(() => shop.stop());
afterEach(() => Promise.all(cleanUps.splice(0).map((cleanUp) => cleanUp())));

async function open(path, link = launch.url) {
  const page = await openTab(shop.browser, link, path);
  cleanUps.push(() => page.context().close());
  return page;
}

async function serve(listener) {
  const server = createServer(listener);
  cleanUps.push(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${await listenOnLoopback(server, 0)}`;
}

const tokenOf = (link) => new URL(link).hash.slice('#token='.length);
const CHANGES = Object.keys(changes({}));
const PAUSE = JSON.stringify({ endpoint: 'orders', reason: 'it must not happen' });
const auditLength = async () => (await shop.admin.auditPage(undefined, { limit: 100 })).rows.length;

/** Calls the API from inside a page, and resolves with the status. */
const callFrom = (page, path, { token = tokenOf(launch.url), ...init } = {}) =>
  page.evaluate(
    async ([path, token, init]) => {
      const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json', ...init.headers };
      return (await fetch(path, { ...init, headers })).status;
    },
    [path, token, init],
  );

/** The same from outside a browser, which can send any header. */
const callWith = (headers) =>
  new Promise((resolve, reject) => {
    const own = { authorization: `Bearer ${tokenOf(launch.url)}`, 'content-type': 'application/json' };
    request(new URL('/api/watch', launch.url), { method: 'POST', headers: { ...own, ...headers } }, (response) =>
      resolve(response.resume().statusCode),
    )
      .on('error', reject)
      .end('{}');
  });

it("lets in only a browser that has this launch's token, and keeps that out of links", async () => {
  const { origin } = new URL(launch.url);
  const page = await open('/audit', `${origin}/#token=${tokenOf(shop.local.consoleUrl)}`);
  await page.sees('this browser has no token for this console');
  expect(await page.locator('body').innerText()).not.toContain('laneway-local-shop');
  expect(await callFrom(page, '/api/overview', { token: '' })).toBe(401);
  expect(await callFrom(page, '/api/pause', { token: 'guess', method: 'POST', body: PAUSE })).toBe(401);

  await page.getByLabel("The console's link").fill(launch.url);
  await page.press('Open');
  await page.sees('Nobody has changed anything');
  expect(page.url()).toBe(`${origin}/audit`);
  const second = await page.context().newPage();
  await second.goto(page.url());
  await second.getByText('Nobody has changed anything').waitFor();
  expect(await page.context().cookies()).toEqual([]);
});

it('refuses another host, and a page of another origin even with the token', async () => {
  const { origin, port } = new URL(launch.url);
  const page = await open('/');
  const before = await auditLength();
  // Chromium takes every name under localhost for loopback, as it would a name that has been rebound.
  expect((await page.goto(`http://rebound.localhost:${port}/`)).status()).toBe(403);
  expect((await page.goto(`http://localhost:${port}/`)).status()).toBe(200);

  const other = await serve((_, response) =>
    response.setHeader('content-type', 'text/html').end(`<iframe src="${origin}/"></iframe>`),
  );
  await page.goto(other);
  expect(page.frames()[1].url()).toMatch(/^chrome-error:/);
  await expect(callFrom(page, `${origin}/api/pause`, { method: 'POST', body: PAUSE })).rejects.toThrow(
    'Failed to fetch',
  );
  const sent = [
    { origin },
    { origin: other },
    { origin: 'null' },
    { 'sec-fetch-site': 'same-site' },
    { host: 'localhost:1' },
  ];
  expect(await Promise.all(sent.map(callWith))).toEqual([200, 403, 403, 403, 403]);
  expect(await auditLength()).toBe(before);
});

it('changes nothing by GET, or on a request that is too large, malformed or without a reason', async () => {
  const page = await open('/');
  const before = await auditLength();
  for (const name of CHANGES)
    expect([name, await callFrom(page, `/api/${name}?input=${encodeURIComponent(PAUSE)}`)]).toEqual([name, 405]);
  const post = (name, body, headers) => callFrom(page, `/api/${name}`, { method: 'POST', body, headers });
  expect(await post('pause', PAUSE.padEnd(6.1 * 2 ** 20))).toBe(413);
  expect(await post('pause', PAUSE, { 'content-type': 'text/plain' })).toBe(400);
  expect(await post('pause', '{"endpoint": "orders", "reason": " "}')).toBe(400);
  expect(await post('discard', '{"selection": {"kye": "k"}, "reason": "a misspelt field"}')).toBe(400);
  expect(await post('constructor', '{}')).toBe(404);
  expect(await callFrom(page, `/api/audit?input={"limit":101}`)).toBe(400);
  expect(await callFrom(page, '/assets/..%2Fbin%2Flaneway.js')).toBe(404);

  await page.press('Pause orders');
  await page.sees('laneway-local-shop · us-east-1', page.dialog);
  await page.press('Pause');
  expect(await page.dialog.getByLabel('Reason').evaluate((input) => input.validity.valueMissing)).toBe(true);
  await page.press('Cancel');
  expect(await auditLength()).toBe(before);
});

it('with --read-only shows everything, and its server refuses every change', async () => {
  const { url, child } = await shop.startConsole(['--read-only']);
  const page = await open('/', url);
  await page.sees('Read-only');
  expect(await page.getByRole('button', { name: 'Pause orders' }).isDisabled()).toBe(true);
  const post = (name, body) => callFrom(page, `/api/${name}`, { token: tokenOf(url), method: 'POST', body });
  for (const name of CHANGES) expect([name, await post(name, PAUSE)]).toEqual([name, 403]);
  expect(await post('trace', '{"raw": "{}"}')).toBe(200);

  expect(await child.end('SIGTERM')).toBe(0);
  await page.sees('Disconnected');
  await page.sees(/Out of date.*The console does not answer/);
  await page.sees('router-1', page.card('Flow'));
});

it('shows keys, bodies and errors as text, and lets the page run and fetch nothing foreign', async () => {
  const markup = '<img src=x onerror="window.ran=1"><script>window.ran=1</script>';
  await shop.send(`${markup}\u202e`, { fail: markup });
  const page = await open('/failures');
  await page.getByRole('link', { name: /^Error: <img/ }).click();
  await page.follow(`Error: ${markup}`);
  await page.sees('<script>window.ran=1</script>', page.card('Body'));
  await page.follow(`${markup.slice(0, 59)}…`);
  await page.getByRole('heading', { name: `${markup}\\u202e` }).waitFor();
  await page.sees(`Error: ${markup}`, page.card('What holds it'));
  expect([await page.evaluate(() => window.ran), await page.locator('main img').count(), page.faults]).toEqual([
    undefined,
    0,
    [],
  ]);

  let reached = 0;
  const other = await serve((_, response) => response.end(String(reached++)));
  await expect(page.evaluate((url) => fetch(url, { mode: 'no-cors' }), other)).rejects.toThrow('Failed to fetch');
  await expect(page.evaluate((html) => (document.body.innerHTML = html), markup)).rejects.toThrow('TrustedHTML');
  await expect(page.addScriptTag({ url: `${other}/foreign.js` })).rejects.toThrow();
  expect(reached).toBe(0);
});

it('refuses an edit of a state or a body that has changed since it was opened', async () => {
  await shop.send('stale', { amount: 1 });
  const page = await open('/keys?key=stale');
  await page.press('Edit');
  await shop.send('stale', { amount: 1 });
  // The screen behind the dialog has caught up, and the edit must still be of the state that the dialog opened with.
  await page.sees('"total": 2', page.locator('main'));
  await page.dialog.getByLabel('State').fill('{"total": 100}');
  await page.dialog.getByLabel('Reason').fill('too late');
  await page.press('Save');
  await page.sees('The state has changed since you opened it');
  expect((await shop.admin.state('order', 'stale')).state).toBe('{"total":2}');
  await page.press('Cancel');

  await shop.send('stale', { fail: 'first' });
  await page.follow('See the failure');
  await page.press('Correct and retry');
  await shop.admin.correctBody({ who: 'another' }, { key: 'stale' }, '{"fail":"second"}');
  await page.dialog.getByLabel('Reason').fill('too late');
  await page.press('Save and retry');
  await page.sees('The command changed while it was being corrected');
  expect((await shop.admin.failureDetail({ key: 'stale' })).raw).toBe('{"fail":"second"}');
});

it('pages a body of a megabyte, and corrects it whole', async () => {
  const bodyWith = (field) => `{${field}"ids":[${Array(49_000).fill('12345678901234567890')}],"last":true}`;
  await shop.send('large', { raw: bodyWith('"fail":"too many",') });
  const page = await open('/keys?key=large');
  await page.follow('See the failure');
  await page.press('Next', page.card('Body'));
  await page.sees(/^Part 2 of \d\d$/);
  await page.press('Correct and retry');
  await page.dialog.getByLabel('Body', { exact: true }).evaluate((area) => area.setRangeText('', 1, 19));
  await page.confirm('Save and retry');
  await until('it to run', () => shop.handledOf('large').length === 1);
  expect(shop.handledOf('large')[0].raw === bodyWith('')).toBe(true);
});

it('stops polling while its tab is hidden', async () => {
  const page = await open('/');
  await page.sees('router-1');
  // A headless browser has no window to hide.
  const show = (value) =>
    page.evaluate((value) => {
      Object.defineProperty(document, 'visibilityState', { value, configurable: true });
      document.dispatchEvent(new Event('visibilitychange', { bubbles: true }));
    }, value);
  await show('hidden');
  await sleep(500);
  const before = page.seenRequests.length;
  await sleep(4500);
  expect(page.seenRequests.slice(before).map((sent) => sent.url())).toEqual([]);
  await show('visible');
  await until('it to look again', () => page.seenRequests.length > before);
});

it('says that it is loading while AWS is slow, and that it is denied when AWS refuses', async () => {
  const target = shop.local.env.AWS_ENDPOINT_URL_DYNAMODB;
  let [isDenied, gate] = [false, undefined];
  const proxy = await serve(async (incoming, response) => {
    await gate?.promise;
    if (isDenied) return response.writeHead(400).end('{"__type":"AccessDeniedException","message":"not allowed"}');
    const { method, headers } = incoming;
    incoming.pipe(
      request(target, { method, headers }, (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers))),
    );
  });
  const { url } = await shop.startConsole([], { AWS_ENDPOINT_URL_DYNAMODB: proxy });
  gate = {};
  gate.promise = new Promise((resolve) => (gate.open = resolve));
  const page = await open('/routes', url);
  await page.sees('Loading the routes');
  isDenied = true;
  gate.open();
  await page.sees('AWS denied access to the routes');
  await page.sees('grantRead');
  await page.sees('Denied', page.getByRole('banner'));
  isDenied = false;
  await page.card('Routing table').waitFor();
});
