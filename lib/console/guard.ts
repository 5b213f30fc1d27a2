// The console acts with its operator's credentials, and any page in a browser or any user of the machine can reach loopback.
import { hash, timingSafeEqual } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { ConsoleError } from './problem';

/** Only the console's own files may load or run, no text can become a script, and no other page can frame it. */
const CONTENT_SECURITY_POLICY = [
  "default-src 'none'",
  ...['script', 'style', 'img', 'font', 'connect'].map((kind) => `${kind}-src 'self'`),
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
].join('; ');

/** For every response. */
export const SECURITY_HEADERS = {
  'content-security-policy': CONTENT_SECURITY_POLICY,
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
  'cache-control': 'no-store',
};

/** Under DNS rebinding another site's page is of the console's own origin, and only Host gives it away. */
export function checkAddress({ host = '', origin }: IncomingHttpHeaders, port: number): void {
  const hosts = ['127.0.0.1', 'localhost'].map((name) => new URL(`http://${name}:${port}`).host);
  if (!hosts.includes(host)) throw new ConsoleError('foreign', `the console answers only as ${hosts.join(' and ')}`);
  if (origin !== undefined && origin !== `http://${host}`) throw fromAnotherPage();
}

const fromAnotherPage = () => new ConsoleError('foreign', 'the console takes no requests from other pages');

/** The token is in a header and not in a cookie, which a browser would also send to every other port of this machine. */
export function checkCaller(headers: IncomingHttpHeaders, token: string): void {
  if ((headers['sec-fetch-site'] ?? 'same-origin') !== 'same-origin') throw fromAnotherPage();
  const digest = (text: string) => hash('sha256', text, 'buffer');
  if (!timingSafeEqual(digest(headers.authorization ?? ''), digest(`Bearer ${token}`)))
    throw new ConsoleError('token', 'the token is missing or from another launch; open the link that was printed');
}
