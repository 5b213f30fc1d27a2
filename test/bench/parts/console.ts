import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { openAdmin } from '../../../lib/admin';
import { writeAudit } from '../../../lib/admin/audit';
import { openAggregate } from '../../../lib/admin/state';
import { eachAtOnce } from '../../../lib/platform/async/locks';
import { CONTROL_MESSAGE } from '../../../lib/protocol/heartbeat';
import { AWS_LIMITS } from '../../../lib/protocol/limits';
import { ownerOf } from '../../../lib/protocol/routing-table';
import { PROTOCOL } from '../../../lib/protocol/version';
import { readTable } from '../../../lib/routing/table-store';
import { launchChromium } from '../../support/chromium';
import { LANEWAY, startRouter } from '../harness/cli';
import { storeParked } from '../harness/parked';
import { atMost, figure, median, printTable, type Settings } from '../harness/report';
import { envOf } from '../harness/site';
import { Stage, until } from '../harness/stage';
import { adopt } from '../harness/workers';
import { bank } from '../workload';

const NODES = 200;
const PARKED = 50_000;
/** So many of them are one key's. The other keys have ten each. */
const HOT_CHAIN = 10_000;
const STATES = 2000;
const AUDITED = 2000;
const LARGE_BODY = `{"ids":[${Array(Math.floor((AWS_LIMITS.queueMessageBytes - 200) / 21)).fill('12345678901234567890')}]}`;

const range = (length: number) => Array.from({ length }, (_, index) => index);

async function fill(stage: Stage): Promise<void> {
  const { ports } = stage;
  await eachAtOnce(range(PARKED), 16, (index) => {
    const [key, n] = index < HOT_CHAIN ? ['hot', index + 1] : [`key-${Math.floor(index / 10)}`, (index % 10) + 1];
    // Letters, since errors that differ only in their numbers are one group.
    const error = `Error: the ledger ${'ghijklmnopqrstuvwxyz'[Math.floor(index / 10) % 20]} is closed`;
    return storeParked(stage, { key, n, raw: index === 0 ? LARGE_BODY : `{"amount":${index}}` }, error);
  });
  const accounts = openAggregate(ports, 'account');
  await eachAtOnce(range(STATES), 16, async (index) => {
    const key = index === 0 ? 'hot' : `key-${index}`;
    await accounts.replace((await accounts.load(key)).base, { key, version: 1, state: `{"balance":${index}}` });
  });
  await eachAtOnce(range(AUDITED), 16, (index) =>
    writeAudit(ports, { who: 'bench' }, 'retry', { key: `key-${index}` }),
  );
  await openAdmin(ports).addRedirect({ who: 'bench' }, { from: 'accounts', to: 'ledger' });
}

/** Two cores cannot run so many nodes, so a real leader hears their heartbeats alone, until the signal is aborted. */
async function beat({ ports, address }: Stage, signal: AbortSignal): Promise<void> {
  for (let sequence = 1; !signal.aborted; sequence++) {
    const [second, table] = [sleep(1000), (await readTable(ports))?.value];
    const beats = range(NODES).map((index) => {
      const id = `node-${index}~bench`;
      const lanes = table?.lanes.filter((lane) => ownerOf(lane) === id) ?? [];
      const body = CONTROL_MESSAGE.encode({
        ...{ kind: 'node', id, name: `node-${index}`, endpoint: 'accounts', sequence, phase: 'running', capacity: 1 },
        ...{ cpu: 0.3, memory: 0.2, loopDelayMs: 2, strained: false, outage: [], lacks: [], oldestMs: 20 },
        ...{ types: ['Deposit'], aggregate: 'account', hotKeys: [[`key-${index}`, 5]] },
        protocol: PROTOCOL,
        tableVersion: table?.version ?? 0,
        lanes: lanes.map((lane) => ({ id: lane.id, load: 100, clear: 0 })),
        progress: { handled: 10 * sequence, rejected: 0, parked: 0, delayMs: 200 * sequence },
      });
      return { body };
    });
    const publish = (batch: number) =>
      ports.topics.publish(address.deployment.controlTopicArn, beats.slice(10 * batch, 10 * batch + 10));
    await Promise.all([second, ...range(NODES / 10).map(publish)]);
  }
}

/** Each with its address, what shows once it has its data, and the panel whose next page is timed. */
const SCREENS = [
  ['Overview', '/', /1–15 of 200/, 'Nodes'],
  ['Failures by error, the first counts', '/failures', /the ledger \w is closed/],
  ['Parked messages', '/failures/messages', /50 on this page/, 'Parked messages'],
  ['A failure with the large body', '/failures/message?id=1:accounts:hot', /Part 1 of[^]*50 on this page/, 'Body'],
  ['What waits behind a failure', '/failures/message?id=2:accounts:hot', /50 on this page/, 'Waiting behind it'],
  ['Redirects', '/failures/redirects', /All types/],
  ['States, the first rows', '/keys', /"balance"/, 'States'],
  ['The key with the long chain', '/keys?key=hot', /500\+/],
  ['Routes', '/routes', /Deposit/],
  ['Audit', '/audit', /50 on this page/, 'Changes'],
] as const;

/** The page's own clock, which starts as it begins to load, at the first frame that shows this. */
async function shownAt(page, shown: RegExp): Promise<number> {
  const test = (pattern) => pattern.test(document.querySelector('main')?.textContent ?? '') && performance.now();
  return (await page.waitForFunction(test, shown)).jsonValue();
}

/** Loads the page on no screen, so that it has read nothing yet. */
async function timeLoading(page, link: URL): Promise<number> {
  await page.goto('about:blank');
  await page.goto(`${link.origin}/nowhere${link.hash}`, { waitUntil: 'commit' });
  return shownAt(page, /no such screen/);
}

/** Goes to a screen as a link in the page does. */
async function timeOpening(page, path: string, shown: RegExp): Promise<number> {
  const startedAt = await page.evaluate((to) => history.pushState(null, '', to) ?? performance.now(), path);
  return (await shownAt(page, shown)) - startedAt;
}

async function timeNextPage(page, panel: string): Promise<number> {
  const card = page.getByRole('region', { name: panel, exact: true });
  await card.getByRole('button', { name: 'Next', disabled: false }).waitFor();
  return card.evaluate(async (element) => {
    const [before, startedAt] = [element.querySelector('tbody tr, pre'), performance.now()];
    element.querySelector('.pager button:last-child').click();
    while ((element.querySelector('tbody tr, pre') ?? before) === before) await new Promise(requestAnimationFrame);
    return performance.now() - startedAt;
  });
}

export async function webConsole({ runs }: Settings): Promise<void> {
  const stage = await new Stage().open(
    bank(NODES, { endpoints: { accounts: { lanes: NODES }, ledger: { lanes: 1 } } }),
  );
  await fill(stage);
  startRouter(stage.address, 1);
  const ended = new AbortController();
  const beating = beat(stage, ended.signal);
  const admin = openAdmin(stage.ports);
  await until('every node has a lane', async () => {
    await sleep(1000);
    return (await admin.status()).nodes.filter(({ lanes }) => lanes.length > 0).length === NODES;
  });
  const env = { ...process.env, ...envOf('operator', stage.address) };
  const server = adopt(spawn(process.execPath, [LANEWAY, 'console'], { env, stdio: ['ignore', 'pipe', 'ignore'] }));
  const link = new URL(String((await once(server.stdout, 'data'))[0]).trim());

  const browser = await launchChromium();
  try {
    const page = await browser.newPage();
    page.setDefaultTimeout(180_000);
    const [rows, loading] = [[], []];
    let slowest = 0;
    for (const [title, path, shown, panel] of SCREENS) {
      const [opening, turning] = [[], []];
      for (let run = 0; run < runs; run++) {
        loading.push(await timeLoading(page, link));
        opening.push(await timeOpening(page, path, shown));
        if (panel) turning.push(await timeNextPage(page, panel));
      }
      slowest = Math.max(slowest, median(opening), panel ? median(turning) : 0);
      rows.push([title, figure(median(opening)), panel ? figure(median(turning)) : '']);
    }
    const countMs = await timeOpening(page, '/failures', /4,001 failed, and 45,999 waiting/);
    assert.equal(await page.getByRole('link', { name: /is closed/ }).count(), 20);
    rows.push(
      ['Failures by error, all counted', figure(countMs), ''],
      ['Loading the page itself', figure(median(loading)), ''],
    );
    const title = `The console, with ${figure(PARKED)} parked messages, ${NODES} nodes and a body of 1 MiB`;
    printTable(title, ['Screen', 'Opens in ms', 'Next page in ms'], rows);
    atMost("The console's slowest screen or page", 1000, slowest, ' ms');
  } finally {
    ended.abort();
    await Promise.all([browser.close(), beating]);
  }
}
