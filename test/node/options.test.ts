import { startNode } from 'laneway/node';
import { testContext } from 'laneway/testing';
import { cgroupCores } from '../../lib/node/vitals';
import { story } from '../stories/kit';

describe('starting a node', () => {
  it('with bad options reports them all, before it reaches for AWS', async () => {
    const options = {
      endpoint: 'a',
      handlers: { Work: 5 },
      concurency: 4,
      aggregate: { name: 'x', version: 2 },
      retry: { attempts: 0 },
    };
    const { message } = await startNode(options).catch((error) => error);
    for (const problem of [
      /4 problems/,
      /handlers\.Work: is 5/,
      /did you mean "concurrency"/,
      /add migrate/,
      /retry\.attempts: is 0/,
    ])
      expect(message).toMatch(problem);
  });

  it('with a logger that throws still parks a failing command', async () => {
    const fail = () => {
      throw new Error('broken');
    };
    const node = { endpoint: 'a', handlers: { Work: fail }, log: { info: fail, warn: fail } };
    const config = { name: 'logs', endpoints: { a: {} }, routes: [{ type: '*', to: 'a' }] };
    const context = await testContext({ config, nodes: [node] });
    expect(await context.request('Work', 'k', {})).toMatchObject({ status: 'parked' });
  });

  class Accounts {
    Deposit() {}
  }
  class Options {
    endpoint = 'a';
    handlers = {};
    onExhausted() {}
  }
  const given = (more) => ({ endpoint: 'a', handlers: {}, ...more });

  it.each([
    [/handlers: is an instance of Accounts, whose handlers cannot be told/, given({ handlers: new Accounts() })],
    [/queries: is an instance of Accounts/, given({ queries: new Accounts() })],
    [/handlers: is an instance of Map; it must be a plain object/, given({ handlers: new Map() })],
    [/handlers: is an instance of Promise/, given({ handlers: Promise.resolve({}) })],
    [/handlers: "Deposit " has spaces/, given({ handlers: { 'Deposit '() {} } })],
    [/log: .* an object with the functions info and warn/, given({ log: console.log })],
    [/log: .* an object with the functions info and warn/, given({ log: { info() {} } })],
    [/concurrency: is NaN/, given({ concurrency: NaN })],
    [/concurrency: is 5n/, given({ concurrency: 5n })],
    [/onExhausted: is inherited/, new Options()],
  ])('names what it was given: %s', async (problem, options) => {
    await expect(startNode(options)).rejects.toThrow(problem);
  });

  it('with no context says where to find one', async () => {
    await expect(startNode({ endpoint: 'a', handlers: {} })).rejects.toThrow(/set LANEWAY_CONTEXT/);
  });

  it('for a mistyped endpoint suggests the right one', async () => {
    await expect(story([{ endpoint: 'aa', handlers: {} }])).rejects.toThrow(/did you mean "a"/);
  });
});

describe("a container's CPU limit", () => {
  it.each([
    [{ 'cpu.max': '25000 100000\n' }, 0.25],
    [{ 'cpu.max': 'max 100000\n' }, Infinity],
    [{ 'cpu/cpu.cfs_quota_us': '50000\n', 'cpu/cpu.cfs_period_us': '100000\n' }, 0.5],
    [{ 'cpu/cpu.cfs_quota_us': '-1\n', 'cpu/cpu.cfs_period_us': '100000\n' }, Infinity],
    [{}, Infinity],
  ])('of %j is %d cores', (files, cores) => {
    expect(cgroupCores((file) => files[file])).toBe(cores);
  });
});
