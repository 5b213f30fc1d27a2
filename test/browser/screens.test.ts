import { toSqsId } from '../../lib/protocol/key';
import { until } from '../support/local';
import { openTab, SETUP_MS, startShop } from './kit';

let shop, page;
beforeAll(async () => {
  shop = await startShop({ ash: 'orders', birch: 'orders', cedar: 'billing' });
}, SETUP_MS);
afterAll(() => shop.stop());
afterEach(async () => {
  await page.context().close();
  expect(page.faults).toEqual([]);
});

const open = async (path, settings) => (page = await openTab(shop.browser, shop.local.consoleUrl, path, settings));
const rawsOf = (key) => shop.handledOf(key).map(({ raw }) => raw);
const untilHandled = (key, count) => until(`${key} to run`, () => shop.handledOf(key).length === count);
const rowOf = (name) => page.getByRole('row', { name });

describe('the overview', () => {
  it('draws routers, lanes, nodes and traffic, and drains a node', async () => {
    await open('/');
    await page.sees('Nothing needs attention');
    await page.sees('router-1 leader', page.card('Flow'));
    await page.sees('ash', page.card("The leader's decisions"));
    await until('a hot key and its delay', async () => {
      await shop.send('hot', { amount: 1 });
      const [keys, delay] = await Promise.all([page.card('Hot keys').innerText(), page.card('Delay').innerText()]);
      return /\bhot\b/.test(keys) && /handler\s+\d/.test(delay);
    });

    await page.press('Drain ash');
    await page.confirm('Drain');
    const lanesOnBirch = page.getByRole('img', { name: /^Lane \d: birch, / });
    await until('birch to have every lane', async () => (await lanesOnBirch.count()) === 4);
    await page.sees('Drained: ash', page.card('Needs attention'));
    await page.press('Undrain ash');
    await page.confirm('Undrain');
    await page.sees('Nothing needs attention');
  });

  it('pauses an endpoint, shows its backlog first, and resumes it', async () => {
    await open('/');
    await page.press('Pause billing');
    await page.confirm('Pause');
    await shop.admin.send({ type: 'Place', key: 'paused', raw: '{"region":"eu"}' });
    await page.sees('billing is paused, with 1 message in its lanes');
    expect(rawsOf('paused')).toEqual([]);
    await page.press('Resume billing', page.card('Needs attention'));
    await page.confirm('Resume');
    await untilHandled('paused', 1);
  });
});

describe('failures', () => {
  it('shows one with all that is known of it, and runs it corrected, with every digit, before those behind it', async () => {
    await shop.send('one', { raw: '{"id":12345678901234567890,"fail":"no such card"}' }, { amount: 2 });
    await open('/');
    // The leader's view may still show the key as held back too, with a link of the same name.
    await page.follow('See failures', page.getByRole('listitem').filter({ hasText: 'parked' }).first());
    await page.follow('Error: no such card');
    await page.follow('Error: no such card', page.card('Parked messages'));
    await page.sees('"id": 12345678901234567890', page.card('Body'));
    await page.sees('Error: no such card', page.card('Attempts'));
    await page.sees(/at .*kit\.ts/, page.card('Stack'));
    await page.sees('waiting', page.card('Waiting behind it').getByRole('table'));

    await page.press('Correct and retry');
    const editor = page.dialog.getByLabel('Body', { exact: true });
    const corrected = (await editor.inputValue()).replace(',"fail":"no such card"', '');
    await editor.fill(corrected.slice(0, -1));
    await page.dialog.getByLabel('Reason').fill('a typo');
    await page.press('Save and retry');
    await page.sees('The body is not JSON at line 1');
    await editor.fill(corrected);
    await page.confirm('Save and retry');
    await page.sees('This message is not parked any longer');
    await untilHandled('one', 2);
    expect(rawsOf('one')).toEqual(['{"id":12345678901234567890}', '{"amount":2}']);
  });

  it('searches, and retries one group and discards another, taking only what it has counted', async () => {
    await Promise.all([
      shop.send('a1', { fail: 'timeout after 30 s' }, { amount: 1 }),
      shop.send('a2', { fail: 'timeout after 31 s' }),
      shop.send('b1', { fail: 'bad address', street: 'Elm Row' }, { amount: 1 }),
    ]);
    await open('/failures');
    await page.sees('3 failed, and 2 waiting');
    await page.getByRole('searchbox').fill('elm row');
    await page.keyboard.press('Enter');
    await page.sees('1 failed, and 0 waiting');
    await page.goBack();
    await page.sees('3 failed, and 2 waiting');
    expect(await page.getByRole('searchbox').inputValue()).toBe('');

    await page.press('Discard', rowOf(/bad address/));
    await page.sees('Also discard the 1 waiting');
    await shop.send('b2', { fail: 'bad address' });
    await page.confirm('Discard 1', 'a test order');
    await page.sees('Discarded 1 message');
    await untilHandled('b1', 1);
    expect(rawsOf('b1')).toEqual(['{"amount":1}']);

    shop.fixed.add('timeout after 30 s').add('timeout after 31 s').add('bad address');
    await page.press('Retry', rowOf(/timeout after # s/));
    await page.sees('3 at orders');
    await page.confirm('Retry 3');
    await page.sees('Handed over 2 failed messages, with 1 waiting');
    await page.sees('1 failed, and 0 waiting');
    expect(['a1', 'a2', 'b2'].map((key) => rawsOf(key).length)).toEqual([2, 1, 0]);
    await page.press('Retry all');
    await page.confirm('Retry 1');
    await page.sees('Nothing is parked');
  });

  it('shows an outage with its error, and parks it', async () => {
    await shop.admin.send({ type: 'Charge', key: 'outage', raw: '{"down":true}' });
    await open('/failures');
    await page.sees('the bank does not answer', page.card('Held back'));
    await page.press('Park');
    await page.confirm('Park');
    await page.press('Discard', rowOf(/Charge/));
    await page.confirm('Discard 1');
    await page.sees('Nothing is parked');
  });
});

describe('a key', () => {
  it('is found among its aggregate, gets a command and a query, and is edited, pinned and erased', async () => {
    const key = 'a/../b?c=%41 #é';
    await shop.send(key, { amount: 5 });
    for (const type of ['Charge', 'Place']) await shop.admin.send({ type, key, raw: '{}', afterMs: 3_600_000 });
    await open('/keys');
    await page.follow(key);
    await page.sees('No failure holds this key');
    await page.sees('Place, Charge, Total', rowOf(/orders/));
    await page.press('Cancel', rowOf(/Place A delayed command/));
    for (const text of [key, 'The delayed Place']) await page.sees(text, page.dialog);
    await page.confirm('Cancel the timer');
    await page.sees('The timer is cancelled');

    await page.press('Send a command');
    await page.dialog.getByLabel('Type').fill('Place');
    await page.dialog.getByLabel('Body', { exact: true }).fill('{"amount": 2}');
    await page.press('Send');
    await page.sees('"total": 7', page.dialog);
    await page.dialog.getByLabel('Type').fill('Total');
    await page.dialog.getByLabel('It is a query').check();
    await page.press('Send');
    await page.sees(/^7$/, page.dialog);
    await page.press('Close');

    await page.sees('"total": 7', page.card('State of order'));
    await page.press('Edit');
    await page.dialog.getByLabel('State').fill('{ "total": 1, "iban": 98765432109876543210.10 }');
    await page.confirm('Save');
    await page.sees('"iban": 98765432109876543210.10');
    expect((await shop.admin.state('order', key)).state).toBe('{"total":1,"iban":98765432109876543210.10}');

    await page.press('Pin in orders');
    await page.dialog.getByLabel('Node').fill('birch');
    await page.confirm('Pin');
    await page.sees('pinned to birch', rowOf(/orders/));
    await page.press('Unpin in orders');
    await page.confirm('Unpin');
    await page.sees('It is no longer pinned');

    await page.press('Erase');
    await page.confirm('Erase');
    await page.sees('Erased 1 state, 1 timer');
    await page.sees("It has no state in Laneway's store");
  });

  it('is reached by its hash, and cannot pass for a key with other spaces', async () => {
    const [key, delayed] = [' two  spaces ', 'only a timer'];
    await shop.send(key, { amount: 1 });
    await open(`/keys?key=${toSqsId(key)}`);
    await page.waitForURL((url) => url.searchParams.get('key') === key);
    await page.card('State of order').waitFor();
    expect(await page.locator('h1').innerText()).toBe('\\u0020two  spaces\\u0020');

    await page.goto(`${page.origin}/keys?key=${toSqsId(delayed)}`);
    await page.sees('This looks like the hash of a key');
    await shop.admin.send({ type: 'Place', key: delayed, raw: '{}', afterMs: 3_600_000 });
    await page.getByRole('heading', { name: delayed }).waitFor();
    await page.sees('A delayed command', page.card('Timers'));
  });
});

describe('routes', () => {
  it('says where a pasted message would go, and why', async () => {
    await open('/routes');
    const trace = async (message) => {
      await page.getByLabel('Message').fill(message);
      await page.press('Trace');
    };
    await page.getByLabel('Key', { exact: true }).fill('k');
    await trace('{"type": "Place", "region": "us"}');
    await page.sees('Place would go to orders');
    await page.sees('the body does not fit Route 1');
    await page.sees(/its key has lane \d, on (ash|birch)/);
    await trace('{"type": "Plaec"}');
    await page.sees(/It would be parked.*did you mean "Place"/);
  });

  it('guides a move through its checks, draining, leftovers and config, and back', async () => {
    await shop.send('moved', { fail: 'only billing can' });
    await open('/routes');
    await page.follow('Move Charge');
    await page.getByLabel('Destination').selectOption('billing');
    await page.sees('would split the aggregate "order": Place');
    for (const type of ['Place', 'Total']) await page.getByLabel(type).check();
    await page.press('Move to billing');
    await page.confirm('Move');

    await page.sees('{"type":"Charge","to":"billing"}', page.card('The config to keep'));
    await page.press('Redirect');
    await page.confirm('Add');
    await page.press('Retry', page.card('Leftover failures'));
    await page.confirm('Retry 1');
    await untilHandled('moved', 1);
    expect(shop.handledOf('moved')[0].endpoint).toBe('billing');
    await page.sees('The source has drained');
    await page.sees('The handler can be deleted from orders', rowOf(/^Place/));

    await page.goto(`${page.origin}/failures/redirects`);
    await page.sees('Nothing left to serve');
    await page.press('Remove');
    await page.confirm('Remove');
    await page.sees('There are no redirects');

    await page.follow('Routes');
    await page.sees('override: from orders', rowOf(/Charge/));
    await page.follow('Follow up', rowOf(/Charge/));
    await page.follow('Roll back to orders');
    // The config itself routes some of Place to billing.
    await page.getByLabel('Allow a split').check();
    await page.press('Move to orders');
    await page.confirm('Move');
    await page.sees('The source has drained');
    await page.sees('there is nothing to keep');
    const { routes } = await shop.admin.routes();
    expect(routes.map(({ to }) => to)).toEqual(['billing', 'orders', 'orders', 'orders']);
  });
});

describe('the audit', () => {
  it('says who changed what and why, keeps what was there before, and pages', async () => {
    await shop.send('audited', { fail: 'a duplicate', receipt: 'R-77' });
    await shop.admin.discard({ who: 'night shift', reason: 'sent twice' }, { key: 'audited' });
    for (let count = 0; count < 50; count++) await shop.admin.retry({ who: 'a script' }, { key: 'none' });
    await open('/audit');
    await page.sees('50 on this page');
    expect(await page.getByText('night shift').count()).toBe(0);
    await page.press('Next');
    await page.follow('discard', rowOf(/night shift.*sent twice/));
    await page.sees('"receipt": "R-77"', page.card('What was there before'));
    await page.goBack();
    await page.press('Previous');
    await page.sees('a script');
    await page.getByRole('searchbox').fill('TWICE');
    await page.keyboard.press('Enter');
    await page.sees('night shift');
  });
});

describe('every screen', () => {
  it('fits a narrow window, with the context and Region in sight', async () => {
    const key = 'long-'.repeat(60);
    await shop.send(key, { fail: 'wide'.repeat(100) });
    const { id } = await shop.admin.failure({ key });
    await open('/', { viewport: { width: 360, height: 600 } });
    const paths = ['/', '/failures', '/failures/messages', `/failures/message?id=${encodeURIComponent(id)}`, '/keys'];
    for (const path of [...paths, `/keys?key=${key}`, '/routes', '/routes/move', '/audit']) {
      await page.goto(page.origin + path);
      await page.locator('section').first().waitFor();
      await page
        .getByText(/^Loading/)
        .first()
        .waitFor({ state: 'hidden' });
      await page.evaluate(() => scrollTo(0, 10_000));
      expect([path, await page.evaluate(() => document.documentElement.scrollWidth)]).toEqual([path, 360]);
      for (const text of ['laneway-local-shop', 'us-east-1'])
        expect((await page.getByRole('banner').getByText(text).boundingBox()).y).toBeGreaterThanOrEqual(0);
    }
    await page.keyboard.press('/');
    expect((await page.getByLabel('Go to a key').boundingBox()).width).toBeGreaterThan(300);
    await page.keyboard.type('typed\n');
    await page.getByRole('heading', { name: 'typed' }).waitFor();
  });

  it("works by keyboard, and follows the system's theme until one is chosen", async () => {
    await open('/', { colorScheme: 'dark' });
    await page.sees('Live');
    await page.keyboard.press('/');
    await page.keyboard.type('typed\n');
    await page.getByRole('heading', { name: 'typed' }).waitFor();
    for (const key of ['Tab', 'Tab', 'Enter']) await page.keyboard.press(key);
    await page.sees('Send a command', page.dialog);
    await page.keyboard.press('Escape');
    await page.dialog.waitFor({ state: 'hidden' });
    expect(await page.evaluate(() => document.activeElement.textContent)).toBe('Send a command');

    const red = () =>
      page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.documentElement).backgroundColor)));
    expect(await red()).toBeLessThan(50);
    await page.press('Use the light theme');
    await page.reload();
    await page.sees('Live');
    expect(await red()).toBeGreaterThan(200);
  });
});
