// One of Lambda's execution environments: loads the handler once, and runs an invocation for each message.
import { createRequire } from 'node:module';
import { join } from 'node:path';

const [file, name] = process.env._HANDLER.split('.');
const require = createRequire(import.meta.url);

process.on('disconnect', () => process.exit());
process.on('message', async ({ event, deadline }) => {
  try {
    // An error in loading is the invocation's. Left uncaught, it would be cut off behind a line of minified code.
    const handler = require(join(process.env.LAMBDA_TASK_ROOT, file))[name];
    process.send({ result: await handler(event, { getRemainingTimeInMillis: () => deadline - Date.now() }) });
  } catch (error) {
    process.send({ error: String(error) });
  }
});
