import { Writable } from 'node:stream';
import { jsonLog, reportMetrics, reportSleep } from '../../lib/platform/telemetry';
import { nodeView, report } from './reports';

function stdoutOf(work) {
  let text = '';
  const spy = jest.spyOn(process.stdout, 'write').mockImplementation((chunk) => Boolean((text += chunk)));
  const quiet = jest.spyOn(process.stderr, 'write').mockImplementation((chunk) => Boolean((text += `stderr ${chunk}`)));
  try {
    work();
  } finally {
    spy.mockRestore();
    quiet.mockRestore();
  }
  return text
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));
}

const emitted = (...reports) => stdoutOf(() => reports.forEach(reportMetrics('table-1')));

const seriesOf = (lines) =>
  lines.flatMap((line) =>
    (line._aws?.CloudWatchMetrics ?? []).flatMap(({ Metrics, Dimensions }) =>
      Metrics.flatMap(({ Name }) => Dimensions.map((names) => [Name, ...names.map((name) => line[name])].join(' '))),
    ),
  );

describe("a leader's report", () => {
  it('becomes metrics for the context and for each endpoint', () => {
    const lines = emitted(report([nodeView('ash'), nodeView('birch', { cpu: 0.755 })])).filter((line) => line._aws);
    expect(lines.map((line) => line._aws.CloudWatchMetrics[0].Dimensions)).toEqual([
      [['context']],
      [['context', 'endpoint']],
    ]);
    expect(lines).toMatchObject([
      { context: 'table-1', LiveRouters: 2, LeaderChanges: 1, LeaderDeaf: 7, Forwarded: 40, Parked: 3 },
      { context: 'table-1', endpoint: 'accounts', LiveNodes: 2, Cpu: 75.5, Memory: 20, OldestMessage: 61, Delay: 12 },
    ]);
  });

  it('has held-back keys and the longest chain only while there are any, so that an idle context pays for neither', () => {
    const metrics = (longestChain, heldBackKeys) =>
      emitted({ ...report([], { heldBackKeys }), longestChain }).filter((line) => line._aws);
    expect(metrics(1200, 10)).toMatchObject([{ LongestChain: 1200 }, { HeldBack: 10 }]);
    expect(JSON.stringify(metrics(0, 0))).not.toMatch(/LongestChain|HeldBack/);
  });

  it('says how overdue the earliest timer is, only while there are timers', () => {
    const seconds = (overdueTimerMs) => emitted({ ...report([]), overdueTimerMs })[0].OverdueTimer;
    expect([undefined, 0, 61_000].map(seconds)).toEqual([undefined, 0, 61]);
  });

  it('has missing standbys, sleep and a backlog only while there are any', () => {
    const metrics = (missingStandbys, fields) =>
      emitted({ ...report([], fields), missingStandbys }).filter((line) => line._aws);
    expect(metrics(1, { isAsleep: true, backlog: 9, neededNodes: 3 })).toMatchObject([
      { MissingStandbys: 1 },
      { Asleep: 1, Backlog: 9, NeededNodes: 3 },
    ]);
    expect(JSON.stringify(metrics(0, { isAsleep: false, backlog: 0 }))).not.toMatch(/Standbys|Asleep|Backlog/);
  });

  it('adds no series however many nodes come and go', () => {
    const many = Array.from({ length: 50 }, (_, index) =>
      report([nodeView(`node-${index}`), nodeView(`other-${index}`)]),
    );
    expect(new Set(seriesOf(emitted(...many)))).toEqual(new Set(seriesOf(emitted(many[0]))));
  });

  it('leaves out what it has no value for, and still says that there are no nodes', () => {
    const lines = emitted({ ...report([], { delayMs: undefined }), parked: undefined });
    expect(seriesOf(lines).filter((series) => /^(Cpu|Memory|Delay|Parked) /.test(series))).toEqual([]);
    expect(lines.find((line) => line.endpoint)).toMatchObject({ LiveNodes: 0 });
  });

  it('logs each node with its trouble, and no key', () => {
    const nodes = [nodeView('ash', { stalled: 'no progress' }), nodeView('birch', { outage: ['Deposit'] })];
    const lines = emitted(report(nodes));
    expect(lines.filter((line) => line.node).map((line) => line.state)).toEqual([
      'stalled: no progress',
      'outage: Deposit',
    ]);
    expect(JSON.stringify(lines)).not.toContain('alice');
  });
});

describe("a sleeping context's report", () => {
  const asleep = (parked, unattended) =>
    stdoutOf(() => reportSleep('table-1')({ parked, unattended: new Map(Object.entries(unattended)) }));

  it('is one metric while nothing waits', () => {
    const lines = asleep(0, { accounts: 0 });
    expect(seriesOf(lines)).toEqual(['LiveRouters table-1']);
    expect(lines).toMatchObject([{ LiveRouters: 0 }, { message: 'leader report', state: 'asleep' }]);
  });

  it('keeps up the metrics of what waits, and asks for a node', () => {
    expect(asleep(3, { accounts: 7, reports: 0 }).filter((line) => line._aws)).toMatchObject([
      { Parked: 3 },
      { endpoint: 'accounts', Unattended: 7, Backlog: 7, NeededNodes: 1 },
    ]);
  });
});

describe('the log', () => {
  it("keeps a user's line breaks inside one line of stdout, for warnings too", () => {
    const lines = stdoutOf(() => jsonLog('router').warn('odd type', { type: 'a\n{"_aws":1}' }));
    expect(lines).toMatchObject([{ level: 'WARN', service: 'router', message: 'odd type', type: 'a\n{"_aws":1}' }]);
  });

  it('has written a line, with its time, before the call returns', () => {
    const [line] = stdoutOf(() => jsonLog('router').info('100%s done'));
    const timestamp = expect.stringMatching(/^\d{4}-.*T.*Z$/);
    expect(line).toEqual({ level: 'INFO', service: 'router', message: '100%s done', timestamp });
  });

  it('does not end the process when its stream is broken', async () => {
    const stream = new Writable({ write: (_chunk, _encoding, done) => done(new Error('EPIPE')) });
    jsonLog('router', stream).warn('nobody reads this');
    await new Promise((resolve) => stream.on('close', resolve));
    expect(stream.errored.message).toBe('EPIPE');
  });
});
