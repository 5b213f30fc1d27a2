// `laneway local`, nodes in this process, and Chromium.
import { startNode, Unavailable } from 'laneway/node';
import { openAdmin } from '../../lib/admin';
import { launchChromium } from '../support/chromium';
import { LANEWAY, startLocal, until } from '../support/local';

const CONFIG = {
  name: 'shop',
  endpoints: { orders: { lanes: 4 }, billing: { lanes: 2 } },
  routes: [
    { type: 'Place', when: { region: ['eu'] }, to: 'billing' },
    { type: 'Place', to: 'orders' },
    { type: 'Charge', to: 'orders' },
    { type: 'Total', to: 'orders' },
  ],
};

export const SETUP_MS = 120_000;

/** `nodes` gives each node's endpoint by its name. A body's `fail` is the error with which `orders` fails on it. */
export async function startShop(nodes) {
  const [local, browser] = await Promise.all([startLocal(CONFIG), launchChromium()]);
  /** The commands that have been handled, and the errors that no longer happen. */
  const [handled, fixed] = [[], new Set()];
  const serviceOf = (endpoint) => {
    const handle = ({ key, body, raw }, ctx) => {
      if (body.down && !fixed.has('down')) throw new Unavailable('the bank does not answer');
      if (body.fail && endpoint === 'orders' && !fixed.has(body.fail)) throw new Error(body.fail);
      handled.push({ endpoint, key, raw });
      return (ctx.state = { total: (ctx.state?.total ?? 0) + (body.amount ?? 0) });
    };
    const parts = { handlers: { Place: handle, Charge: handle }, queries: { Total: (_, ctx) => ctx.state.total } };
    return { endpoint, aggregate: { name: 'order' }, retry: { attempts: 1 }, ...parts };
  };
  const options = { ...local.options, log: local.ports.log };
  const running = await Promise.all(
    Object.entries(nodes).map(([name, endpoint]) => startNode({ ...serviceOf(endpoint), ...options, name })),
  );
  await local.untilPlaced(...Object.keys(nodes));
  const admin = openAdmin(local.ports);

  return {
    ...{ local, browser, admin, fixed },
    handledOf: (key) => handled.filter((call) => call.key === key),
    /** Sends a key's commands in order, and resolves with the last one's answer. */
    async send(key, ...bodies) {
      const commands = bodies.map((body) => ({ type: 'Place', key, raw: body.raw ?? JSON.stringify(body) }));
      for (const command of commands.slice(0, -1)) await admin.send(command);
      return admin.request(commands.at(-1));
    },
    async startConsole(flags = [], env = {}) {
      const child = local.start(LANEWAY, ['console', '--json', ...flags], { env });
      await until('the console', () => child.stdout.endsWith('}\n') || !child.isRunning);
      if (!child.isRunning) throw new Error(child.stderr);
      return { child, url: JSON.parse(child.stdout).url };
    },
    async stop() {
      await Promise.all([browser.close(), ...running.map((node) => node.stop())]);
      await local.stop();
    },
  };
}

/** A tab of a new profile, opened on a launch's link at `path`. `faults` gathers what should never happen in it. */
export async function openTab(browser, link, path = '/', settings = {}) {
  const context = await browser.newContext(settings);
  context.setDefaultTimeout(30_000);
  const page = await context.newPage();
  const { origin, hash } = new URL(link);
  const [faults, requests] = [[], []];
  page.on('pageerror', (error) => faults.push(error.message));
  page.on(
    'console',
    (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()),
  );
  page.on('request', (request) => {
    requests.push(request);
    if (!request.url().startsWith(origin)) faults.push(`it fetched ${request.url()}`);
  });
  await page.goto(origin + path + hash);
  const dialog = page.getByRole('dialog');
  return Object.assign(page, {
    ...{ faults, dialog, origin, seenRequests: requests },
    card: (name) => page.getByRole('region', { name, exact: true }),
    press: (name, within = page) => within.getByRole('button', { name, exact: true }).click(),
    follow: (name, within = page) => within.getByRole('link', { name, exact: true }).click(),
    sees: (text, within = page) => within.getByText(text).first().waitFor(),
    /** Gives the open dialog a reason, confirms it, and waits for it to close. */
    async confirm(action, reason = 'a test') {
      await dialog.getByLabel('Reason').fill(reason);
      await dialog.getByRole('button', { name: action, exact: true }).click();
      await dialog.waitFor({ state: 'hidden' });
    },
  });
}
