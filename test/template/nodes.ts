// The entry file of the story's nodes. Both endpoints keep one journal for each key: the `n` of every command applied.
import { lambdaNode, Rejected } from 'laneway/node';

const endpoint = process.env.ENDPOINT;

function record({ body }, ctx) {
  ctx.state = [...(ctx.state ?? []), body.n];
  return endpoint;
}

export const handler = lambdaNode({
  endpoint,
  zone: 'us-east-1a',
  aggregate: { name: 'journal' },
  concurrency: Number(process.env.CONCURRENCY ?? 64),
  retry: { attempts: 1 },
  handlers: {
    Add: record,
    Roam: record,
    Announced: record,
    Announce: ({ body }, ctx) => ctx.publish('Announced', body),
    Scatter({ key, body }, ctx) {
      for (const n of body.sent) ctx.send('Add', `${key}-sent`, { n });
      for (const n of body.published) ctx.publish('Unheard', { n });
    },
    Later: ({ body }, ctx) => ctx.schedule('later', 'Add', body, { afterMs: body.afterMs }),
    Refuse() {
      throw new Rejected('not today');
    },
    Echo: ({ attributes, traceHeader }) => ({ tag: [...attributes.tag], traceHeader }),
    Link(command, ctx) {
      record(command, ctx);
      if (command.body.n < 20) ctx.send('Link', command.key, { n: command.body.n + 1 });
    },
    Pass: (command, ctx) => (endpoint === command.body.to ? record(command, ctx) : ctx.forward(command.body.to)),
    async Fragile(command, ctx) {
      // Long enough that its message must be kept hidden.
      await new Promise((resolve) => setTimeout(resolve, command.body.slowMs ?? 0));
      if (endpoint !== command.body.worksAt) throw new Error('it breaks here');
      return record(command, ctx);
    },
  },
});
