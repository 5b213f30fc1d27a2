import { Linger } from '../../lib/router/forwarding/linger';
import { PollLimit } from '../../lib/router/poll-limit';
import { Cloud } from '../model/cloud';
import { range } from './kit';

describe('how long a message lingers for its batch', () => {
  /** Takes a receive of ten keys, while sends take 10 ms. */
  function lingerAfter({ waitedMs, receiveMs }) {
    const { clock } = new Cloud().spawn('router').ports;
    const linger = new Linger(clock, {
      keysInFlight: () => 10,
      sendMs: () => 10,
      quickestSendMs: () => 10,
      flush() {},
    });
    range(10).forEach(() => linger.delivered({ messages: [{ sentAt: 0, firstReceivedAt: waitedMs }] }));
    linger.polled(clock.now() - receiveMs);
    return linger.ms;
  }

  it('is long behind a backlog', () => {
    expect(lingerAfter({ waitedMs: 5000, receiveMs: 10 })).toBe(700);
  });

  it('is short for what has gathered during a handover', () => {
    expect(lingerAfter({ waitedMs: 1000, receiveMs: 10 })).toBe(1);
  });

  it('is short when receives must wait for keys to come free', () => {
    expect(lingerAfter({ waitedMs: 5000, receiveMs: 50 })).toBe(1);
  });
});

describe("the limit on a router's polls", () => {
  it('rises while timers are on time, and falls while the process is short of CPU', async () => {
    const cloud = new Cloud();
    const process = cloud.spawn('router');
    const limit = new PollLimit(process.ports.clock, 16);
    const work = async (times, stalledMs) => {
      for (let time = 0; time < times; time++) {
        limit.probe();
        process.freeze();
        await cloud.advance(stalledMs);
        process.thaw();
        await cloud.advance(30);
      }
    };
    await work(20, 0);
    expect(limit.value).toBe(16);
    await work(4, 300);
    expect(limit.value).toBe(2);
  });
});
