import { describeRedirect } from '../../parking/redirects';
import { number } from '../../text/numbers';
import { orFail } from '../refusals';
import type { Session } from '../session';
import { commandLine, table } from '../text';
import { warnOfUnknownEndpoint } from './failures';

interface Options {
  readonly type?: string;
}

export async function addRedirect(session: Session, from: string, to: string, { type }: Options): Promise<void> {
  const redirect = { from, to, type };
  orFail(await session.admin.addRedirect(await session.beginChange(), redirect));
  await warnOfUnknownEndpoint(session, { endpoint: from });
  const retry = commandLine('retry', '--endpoint', from, ...(type === undefined ? [] : ['--type', type]));
  await session.report(redirect, [`Retries now go ${describeRedirect(redirect)}. To start them: ${retry}`]);
}

export async function removeRedirect(session: Session, from: string, { type }: Options): Promise<void> {
  orFail(await session.admin.removeRedirect(await session.beginChange(), from, type));
  await session.report({ from, type }, [`Removed the redirect from ${from} for ${type ?? 'all types'}.`]);
}

export async function listRedirects(session: Session): Promise<void> {
  const redirects = await session.admin.redirects();
  const lines = table(redirects, [
    { title: 'FROM', cell: ({ from }) => from },
    { title: 'TO', cell: ({ to }) => to },
    { title: 'TYPE', cell: ({ type }) => type ?? '(all)' },
    { title: 'PARKED', cell: ({ parked }) => number(parked), align: 'right' },
    { title: '', cell: ({ removable }) => (removable ? 'nothing left to serve, so it can be removed' : '') },
  ]);
  await session.report(redirects, redirects.length > 0 ? lines : ['No redirects.']);
}
