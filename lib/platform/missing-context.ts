import type { ServiceError } from './ports';

/** Whether AWS has said that there is no table of the context's name, or that there can be none. */
export function isMissingContext({ code, message }: ServiceError): boolean {
  return code === 'ResourceNotFoundException' || (code === 'ValidationException' && /tableName/i.test(message));
}

export function noSuchContext(context: string, region: string): string {
  return (
    `there is no context ${JSON.stringify(context)} in ${region}; set LANEWAY_CONTEXT to the stack's Context output, and check ` +
    "AWS_REGION and the account. On `laneway local` it is laneway-local- and the config's name"
  );
}
