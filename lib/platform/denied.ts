import { ServiceError } from './ports';

/** The codes with which a call fails for want of credentials, for bad ones, and for want of a permission. */
export const NO_CREDENTIALS = /CredentialsProviderError|TokenProviderError/;
export const BAD_CREDENTIALS =
  /ExpiredToken|UnrecognizedClient|InvalidClientTokenId|Signature|InvalidSecurity|AuthFailure/;
export const NO_PERMISSION = /AccessDenied|AuthorizationError/;

export function isDenied(error: unknown): boolean {
  const denials = [NO_CREDENTIALS, BAD_CREDENTIALS, NO_PERMISSION];
  return error instanceof ServiceError && denials.some((denial) => denial.test(error.code));
}
