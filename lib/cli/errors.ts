import { BAD_CREDENTIALS, NO_CREDENTIALS, NO_PERMISSION } from '../platform/denied';
import { isMissingContext, noSuchContext } from '../platform/missing-context';
import { ServiceError } from '../platform/ports';

/** Input with several things wrong, each on a line of its own. */
export class InputError extends Error {
  constructor(
    summary: string,
    readonly problems: readonly string[],
  ) {
    super(summary);
  }
}

/** What the command was trying to reach, as far as it had found out. */
export interface Target {
  readonly context: string;
  readonly region: string;
}

const LOCAL_ENV = 'load the env file of `laneway local`';
const REGION = "set AWS_REGION to the stack's Region";

/** The way out of a failed call to AWS, or undefined for any other error. */
export function adviceFor(error: unknown, { context, region }: Target): string | undefined {
  if (!(error instanceof ServiceError)) return undefined;
  const { service, code, message } = error;
  const { address = '', port, hostname = service } = (error.cause ?? {}) as Record<string, string | undefined>;
  if (NO_CREDENTIALS.test(code)) {
    return `no AWS credentials were found; set AWS_PROFILE, run \`aws sso login\`, or ${LOCAL_ENV}`;
  }
  if (/valid region/.test(message)) return `AWS does not take requests for the Region "${region}" here; ${REGION}`;
  if (BAD_CREDENTIALS.test(code)) {
    return `AWS refused the credentials (${code}); renew them, and check that their account can use ${region}`;
  }
  if (NO_PERMISSION.test(code)) {
    return `permission denied; use a role that has the construct's grantRead, grantSend or grantOperate (${message})`;
  }
  if (isMissingContext(error)) return noSuchContext(context, region);
  if (code === 'ECONNREFUSED' && /^(127\.|::1$|$)/.test(address)) {
    const where = port ? `at ${address}:${port}` : `at the endpoint for ${service}`;
    return `nothing listens ${where}, so the local stack has stopped; start \`laneway local\` and load its new env file`;
  }
  if (code === 'ENOTFOUND' || code === 'EAI_AGAIN')
    return `${hostname} cannot be found; check the network, and ${REGION}`;
  if (/TIMEDOUT|Timeout/.test(code)) return `${service} did not answer in time; check the network, then try again`;
  return error.transient ? `${message}; check the network and AWS's health, then try again` : undefined;
}

export function noRegion(cause: unknown): never {
  const problem = process.env.AWS_REGION ? `"${process.env.AWS_REGION}" is not a Region` : 'no AWS Region is set';
  throw new Error(`${problem}; ${REGION}, or ${LOCAL_ENV}`, { cause });
}

export function describeError(error: unknown): string[] {
  const problems = error instanceof InputError ? error.problems.map((problem) => `  ${problem}`) : [];
  return [`error: ${error instanceof Error ? error.message : String(error)}`, ...problems];
}
