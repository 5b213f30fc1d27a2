import { log } from '../stories/kit';

// The context whose stored data the samples hold. A sample outlives this file's changes, so only add to it.

export const CONFIG = {
  name: 'samples',
  endpoints: { a: { lanes: 2 }, b: { lanes: 2 } },
  routes: [
    { type: 'Work', to: 'a' },
    { type: 'Stay', to: 'a' },
    { type: 'Count', to: 'a' },
  ],
  subscriptions: { Worked: ['b'] },
};

/** From version 2, the key `busy` has had this many commands, with the ids `id-0` and so on. */
export const BUSY_COMMANDS = 4400;
export const ARCHIVED_ID = 'id-0';
export const PAGED_ID = 'id-4250';

const Count = (_command, ctx) => void (ctx.state = (ctx.state ?? 0) + 1);

/** With `when` in its body, it sets a timer. */
const Stay = (Work) => (command, ctx) =>
  command.body.when ? ctx.schedule('bell', 'Work', { n: 0 }, command.body.when) : Work(command, ctx);

export const nodeOf = (endpoint, Work = log) => ({
  endpoint,
  aggregate: { name: 'log' },
  retry: { attempts: 1 },
  handlers: { Work, Stay: Stay(Work), Worked: log, Count },
});
