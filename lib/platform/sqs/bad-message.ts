import { ServiceError } from '../ports';

/** Whether SQS will never accept the message, as when it is larger than its queue allows. */
export function isBadMessage(error: unknown): error is ServiceError {
  return error instanceof ServiceError && /^Invalid(ParameterValue|MessageContents)/.test(error.code);
}
