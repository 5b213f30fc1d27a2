import { suggest } from '../../config/suggest';
import { counted } from '../../text/numbers';
import { note, progress } from '../output';
import { orFail } from '../refusals';
import type { Session } from '../session';
import { commandLine } from '../text';

interface InEndpoint {
  readonly endpoint: string;
}

export async function pin(session: Session, key: string, { endpoint, node }: InEndpoint & { readonly node: string }) {
  const { generation, liveNodes } = orFail(
    await session.admin.pin(await session.beginChange(), { endpoint, key, node }),
  );
  if (!liveNodes.includes(node)) {
    note(
      `warning: the key is placed as usual until a node of ${endpoint} is named "${node}"; ${suggest(node, liveNodes)}`,
    );
  }
  await session.report({ kind: 'pin', endpoint, key, node, generation }, [
    `${key} is pinned to ${node} in ${endpoint}.`,
  ]);
}

export async function unpin(session: Session, key: string, { endpoint }: Partial<InEndpoint>) {
  const { generation, wasPinned } = orFail(await session.admin.unpin(await session.beginChange(), key, endpoint));
  const done = `${key} ${wasPinned ? 'is no longer' : 'was not'} pinned.`;
  await session.report({ kind: 'unpin', endpoint, key, generation }, [done]);
}

export async function spread(session: Session, keys: string[], { endpoint }: InEndpoint) {
  const { generation } = orFail(await session.admin.spread(await session.beginChange(), { endpoint, keys }));
  const done = `${keys.join(', ')} are kept on different nodes of ${endpoint}, while there are enough.`;
  await session.report({ kind: 'spread', endpoint, keys, generation }, [done]);
}

export async function unspread(session: Session, keys: string[], { endpoint }: InEndpoint) {
  const actor = await session.beginChange();
  const { generation, spreadByConfig } = orFail(await session.admin.unspread(actor, { endpoint, keys }));
  if (spreadByConfig.length > 0) {
    note(`warning: the config spreads ${spreadByConfig.join(', ')} too, which only a deploy can undo`);
  }
  const done = `No override spreads ${keys.join(', ')} in ${endpoint} now.`;
  await session.report({ kind: 'unspread', endpoint, keys, generation }, [done]);
}

export async function drain(session: Session, node: string, { wait }: { readonly wait?: boolean }) {
  const { generation } = orFail(await session.admin.drain(await session.beginChange(), node));
  if (wait) await session.admin.waitForDrain(node, (lanes) => progress(`${node} still has ${counted(lanes, 'lane')}`));
  const done = `${node} ${wait ? 'has no lanes left' : 'is giving up its lanes'}. To undo: ${commandLine('undrain', node)}`;
  await session.report({ kind: 'drain', node, generation }, [done]);
}

export async function undrain(session: Session, node: string) {
  const { generation } = orFail(await session.admin.undrain(await session.beginChange(), node));
  await session.report({ kind: 'undrain', node, generation }, [`${node} can have lanes again.`]);
}

export async function pause(session: Session, endpoint: string) {
  const { generation } = orFail(await session.admin.pause(await session.beginChange(), endpoint));
  const done = `${endpoint} is paused. Its commands wait in their lanes, where SQS keeps them for 14 days.`;
  await session.report({ kind: 'pause', endpoint, generation }, [done]);
}

export async function resume(session: Session, endpoint: string) {
  const { generation } = orFail(await session.admin.resume(await session.beginChange(), endpoint));
  await session.report({ kind: 'resume', endpoint, generation }, [`${endpoint} is running.`]);
}
