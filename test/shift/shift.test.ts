import { SHIFT_TIMING } from '../../lib/hosting/lambda/seat';
import { setSeats } from '../../lib/hosting/lambda/seat-store';
import { runShift } from '../../lib/hosting/lambda/shift';
import { ServiceError } from '../../lib/platform/ports';
import { Cloud } from '../model/cloud';

const MINUTE = 60_000;
const TIMEOUT_MS = 15 * MINUTE;

/** Lambda on virtual time: each invocation is a process, which is killed at the function's timeout. */
async function crewOf({ seats = 1, overlap = false, stopMs = 300 } = {}) {
  const cloud = new Cloud({ latencyMs: [4, 12] });
  const hook = cloud.spawn('hook').ports;
  const workers = [];
  const invocations = [];
  const crew = {
    cloud,
    workers,
    invocations,
    failure: undefined,
    working: (seat = 1) => workers.filter((worker) => worker.seat === seat && worker.stoppedAt === undefined),
    deploy: (release, count = seats) => cloud.run(setSeats(hook, 'crew', count, release)),
    invoke(seat = 1) {
      const process = cloud.spawn(`invocation-${invocations.length}`);
      const invocation = { began: cloud.now, ended: undefined, error: undefined };
      invocations.push(invocation);
      cloud.time.after(TIMEOUT_MS, () => process.crash());
      const start = () => {
        if (crew.failure) throw crew.failure;
        const worker = { seat, process, startedAt: cloud.now, stoppedAt: undefined };
        workers.push(worker);
        const stopped = (done) => () => done(void (worker.stoppedAt = cloud.now));
        return { stop: () => new Promise<void>((done) => process.ports.clock.after(stopMs, stopped(done))) };
      };
      const event = { crew: 'crew', seat, name: `worker-${seat}` };
      runShift(process.ports, { event, remainingMs: TIMEOUT_MS, overlap, start })
        .catch((error) => (invocation.error = error))
        .finally(() => (invocation.ended = cloud.now));
      return invocation;
    },
    async tick(minutes) {
      for (let minute = 0; minute < minutes; minute++) {
        for (let seat = 1; seat <= seats; seat++) crew.invoke(seat);
        await cloud.advance(MINUTE);
      }
    },
    crash(worker) {
      worker.process.crash();
      worker.stoppedAt = cloud.now;
    },
    /** From each worker's end to the start of the next in its seat. Negative: they overlapped. */
    gaps(seat = 1) {
      const own = workers.filter((worker) => worker.seat === seat);
      return own.slice(1).map((worker, index) => worker.startedAt - own[index].stoppedAt);
    },
  };
  await crew.deploy('first');
  return crew;
}

describe('with a tick every minute', () => {
  it('hands a router over before each timeout, with a short gap and no overlap', async () => {
    const crew = await crewOf();
    await crew.tick(60);
    expect(crew.workers).toHaveLength(5);
    expect(crew.working()).toHaveLength(1);
    expect(Math.min(...crew.gaps())).toBeGreaterThan(0);
    expect(Math.max(...crew.gaps())).toBeLessThan(250);
  });

  it('starts a node before the last one has stopped', async () => {
    const crew = await crewOf({ overlap: true });
    await crew.tick(30);
    expect(crew.gaps().map(Math.sign)).toEqual([-1, -1]);
  });

  it.each([
    ['in the control table', 1, 2],
    ['still in the main table', 2, 1],
  ])('lets an invocation that finds its seat taken, and %s, go after %i reads', async (_, reads, tableFormat) => {
    const crew = await crewOf();
    await crew.tick(1);
    const table = { pk: 'table', sk: '-', rev: '1', data: `{"v":${tableFormat}}` };
    await crew.cloud.run(crew.workers[0].process.ports.store.put(table, null));
    await crew.cloud.advance(SHIFT_TIMING.renewMs + SHIFT_TIMING.checkMs);
    await crew.tick(4);
    const spare = crew.invocations.slice(1);
    expect(spare.map(({ began, ended }) => ended - began <= 12 * reads)).toEqual([true, true, true, true]);
    expect(crew.cloud.meter.total({ process: /^invocation-[1-4]$/ }).requests).toBe(4 * reads);
  });

  it('never hands two seats over at the same moment', async () => {
    const crew = await crewOf({ seats: 2 });
    await crew.tick(45);
    const starts = (seat) => crew.workers.filter((worker) => worker.seat === seat).map((worker) => worker.startedAt);
    const distances = starts(1)
      .slice(1)
      .flatMap((one) => starts(2).map((other) => Math.abs(one - other)));
    expect(distances.length).toBeGreaterThan(4);
    expect(Math.min(...distances)).toBeGreaterThan(1500);
  });

  it('leaves no gap when one tick is lost', async () => {
    const crew = await crewOf();
    await crew.tick(13);
    await crew.cloud.advance(MINUTE);
    await crew.tick(2);
    expect(crew.gaps()).toHaveLength(1);
    expect(crew.gaps()[0]).toBeLessThan(250);
  });

  it.each([1000, 30_000, 50_000, 59_000])('replaces a shift that crashed %i ms after a tick', async (offsetMs) => {
    const crew = await crewOf();
    crew.cloud.time.after(MINUTE + offsetMs, () => crew.crash(crew.workers[0]));
    await crew.tick(4);
    expect(crew.working()).toHaveLength(1);
    expect(crew.gaps()[0]).toBeLessThan(MINUTE + SHIFT_TIMING.deadMs + 100);
  });
});

describe('when invocations race for a seat', () => {
  it('gives a free seat to exactly one', async () => {
    const crew = await crewOf();
    for (let count = 0; count < 5; count++) crew.invoke();
    await crew.cloud.advance(30_000);
    expect(crew.workers).toHaveLength(1);
  });

  it('keeps the seat when the SDK repeats its claim', async () => {
    const crew = await crewOf();
    crew.cloud.intercept({ operation: 'put' }, { repeatAfterMs: 50 }, 1);
    await crew.tick(2);
    expect(crew.working()).toHaveLength(1);
  });
});

describe('at a deploy', () => {
  it('gives way to a new release within seconds', async () => {
    const crew = await crewOf();
    await crew.tick(2);
    await crew.deploy('second');
    crew.invoke();
    await crew.cloud.until(() => crew.workers.length === 2, 3000);
    expect(crew.gaps()[0]).toBeGreaterThan(0);
    await crew.tick(3);
    expect(crew.workers).toHaveLength(2);
  });

  it('goes on when the release is the same', async () => {
    const crew = await crewOf();
    await crew.tick(1);
    await crew.deploy('first');
    await crew.tick(2);
    expect(crew.workers).toHaveLength(1);
  });

  it('waits only so long for an incumbent that has just died', async () => {
    const crew = await crewOf();
    await crew.tick(1);
    crew.crash(crew.workers[0]);
    await crew.deploy('second');
    crew.invoke();
    await crew.cloud.until(() => crew.working().length === 1, SHIFT_TIMING.handoverMs + 500);
    expect(crew.workers).toHaveLength(2);
  });

  it('waits for the shifts of closed seats to stop, and a late tick does not open them', async () => {
    const crew = await crewOf({ seats: 2 });
    await crew.tick(1);
    await crew.deploy('first', 1);
    expect([crew.working(1).length, crew.working(2).length]).toEqual([1, 0]);
    await crew.deploy('first', 0);
    expect(crew.working(1)).toEqual([]);
    await crew.tick(2);
    expect(crew.workers).toHaveLength(2);
  });

  it('closes the seat of a crashed shift, and can open it again', async () => {
    const crew = await crewOf();
    await crew.tick(1);
    crew.crash(crew.workers[0]);
    await crew.deploy('first', 0);
    await crew.deploy('first', 1);
    await crew.tick(1);
    expect(crew.working()).toHaveLength(1);
  });

  it.each(['put', 'deleteItem'])(
    'opens a seat again although a %s of the deploy that closed it lands late',
    async (operation) => {
      const crew = await crewOf();
      const recover = crew.cloud.intercept({ operation, target: 'seat#' }, { fails: 'late', delayMs: 3000 });
      await crew.deploy('first', 0).catch(() => undefined);
      recover();
      await crew.deploy('first', 0);
      await crew.deploy('first', 1);
      await crew.cloud.advance(4000);
      await crew.tick(1);
      expect(crew.working()).toHaveLength(1);
    },
  );

  it('fails the invocation and frees the seat when the worker cannot start', async () => {
    const crew = await crewOf();
    crew.failure = new Error('no such endpoint');
    const failed = crew.invoke();
    await crew.cloud.until(() => failed.ended);
    expect(failed.error).toBe(crew.failure);
    crew.failure = undefined;
    crew.invoke();
    await crew.cloud.until(() => crew.working().length === 1, 100);
  });
});

describe('when things around it fail', () => {
  it('stops by itself before the timeout if no successor comes', async () => {
    const crew = await crewOf({ stopMs: 25_000 });
    const only = crew.invoke();
    await crew.cloud.advance(TIMEOUT_MS);
    expect(crew.workers[0].stoppedAt).toBeGreaterThan(14 * MINUTE);
    expect(only.ended - only.began).toBeLessThan(TIMEOUT_MS);
  });

  it('works through an outage of the table', async () => {
    const crew = await crewOf();
    await crew.tick(1);
    const heal = crew.cloud.outage('DynamoDB');
    await crew.tick(3);
    heal();
    await crew.cloud.advance(5000);
    await crew.tick(2);
    expect(crew.workers).toHaveLength(1);
    expect(crew.working()).toHaveLength(1);
  });

  it('stops in time though a call to the table hangs', async () => {
    const crew = await crewOf();
    crew.invoke();
    await crew.cloud.advance(14 * MINUTE + 27_000);
    crew.cloud.hold({ service: 'DynamoDB' });
    await crew.cloud.advance(4000);
    expect(crew.working()).toHaveLength(0);
  });

  it('ends when its table has refused it for a minute', async () => {
    const crew = await crewOf();
    await crew.tick(1);
    crew.workers[0].process.ports.store.get = () =>
      Promise.reject(new ServiceError('DynamoDB', 'ResourceNotFoundException', false, 'no such table'));
    const waited = await crew.cloud.until(() => crew.working().length === 0);
    expect(waited).toBeGreaterThanOrEqual(SHIFT_TIMING.refusedMs);
  });
});
