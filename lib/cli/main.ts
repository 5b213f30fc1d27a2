#!/usr/bin/env node
import { describeError } from './errors';
import { flush, note } from './output';
import { program } from './program';

// The command is bundled with a release of the SDK that runs on Node 20, so its notice about later ones would only bury a real error.
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';

// A reader that has gone, as `head` does, is no fault. `print` ends the command, and notes are not worth ending it for.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined);

void program
  .parseAsync()
  .catch((error: unknown) => {
    note(...describeError(error));
    process.exitCode = 1;
  })
  .then(flush)
  .then(() => process.exit());
