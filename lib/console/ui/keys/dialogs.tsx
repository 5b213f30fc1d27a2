import { useState } from 'react';
import type { StateView, Timer } from '../../../admin';
import { indentJson } from '../../../text/json';
import { post, type CallError } from '../data/calls';
import { useRead } from '../data/reading';
import { Time, UserText } from '../parts/basics';
import { ChangeDialog } from '../parts/change';
import { checkJson, Editor, Input, Select, type Values } from '../parts/fields';

/** `name` is the key, since React keeps `key` for itself. */
interface OfKey {
  readonly name: string;
}

const QuotedKey = ({ name }: OfKey) => (
  <p className="quoted mono">
    <UserText text={name} most={400} />
  </p>
);

export function StateDialog({ name: key, current }: OfKey & { readonly current?: StateView & { aggregate: string } }) {
  const aggregates = useRead('aggregates', {}, { everyMs: false });
  const [needsVersion, setNeedsVersion] = useState(false);
  const run = async (reason: string, value: Values) => {
    const { isHeld } = await post('setState', {
      ...{ key, reason, state: checkJson(value('state'), 'state') },
      aggregate: current?.aggregate ?? value('aggregate'),
      version: Number(value('version')) || undefined,
      ifRevision: current?.revision ?? 'none',
    }).catch((cause: CallError) => {
      if (cause.code === 'unclear-state-version') setNeedsVersion(true);
      if (cause.code !== 'state-changed') throw cause;
      const wayOut = 'Copy your text, cancel, and edit the state as it is now';
      throw new Error(`the state has changed since you opened it, so nothing was saved. ${wayOut}`, { cause });
    });
    return `The state is saved.${isHeld ? ' The key has parked messages, which run once you retry them.' : ''}`;
  };
  return (
    <ChangeDialog title={current ? 'Edit the state' : 'Set a state'} action="Save" reason="required" isWide run={run}>
      <QuotedKey name={key} />
      {!current && <Select label="Aggregate" name="aggregate" options={aggregates.data ?? []} required />}
      <Editor
        label="State"
        name="state"
        hint="It is refused if the state changes meanwhile. The audit keeps the state as it is now."
        defaultValue={indentJson(current?.state ?? '{}')}
        required
      />
      {needsVersion && <Input label="The version of its shape" name="version" type="number" min={1} required />}
    </ChangeDialog>
  );
}

export function PinDialog({ name: key, endpoint }: OfKey & { readonly endpoint: string }) {
  const nodes = useRead('overview', { isQuick: true }).data?.nodes.filter((node) => node.endpoint === endpoint);
  const run = async (reason: string, value: Values) => {
    const node = value('node').trim();
    const { liveNodes } = await post('pin', { key, endpoint, node, reason });
    const isLive = liveNodes.includes(node);
    return `It is pinned to ${node}.${isLive ? '' : ` It is placed as usual until a node of ${endpoint} has that name.`}`;
  };
  return (
    <ChangeDialog title={`Pin in ${endpoint}`} action="Pin" reason="optional" run={run}>
      <QuotedKey name={key} />
      <p>The key runs on the node of this name whenever that is alive. It keeps its order as it goes there.</p>
      <Input label="Node" name="node" suggestions={nodes?.map(({ name }) => name) ?? []} required />
    </ChangeDialog>
  );
}

export function UnpinDialog({ name: key, endpoint }: OfKey & { readonly endpoint: string }) {
  const run = (reason: string) => post('unpin', { key, endpoint, reason }).then(() => 'It is no longer pinned.');
  return (
    <ChangeDialog title={`Unpin in ${endpoint}`} action="Unpin" reason="optional" run={run}>
      <QuotedKey name={key} />
      <p>The key goes back to its usual lane, in order.</p>
    </ChangeDialog>
  );
}

export function EraseDialog({ name: key }: OfKey) {
  return (
    <ChangeDialog
      title="Erase the key"
      action="Erase"
      reason="required"
      isDestructive
      run={(reason) => post('erase', { key, reason })}
    >
      <QuotedKey name={key} />
      <p>
        This deletes its state in every aggregate, its timers, parked messages and results, and its bodies in the audit.{' '}
        <strong>It cannot be undone.</strong> It reads the whole table, so it can take minutes.
      </p>
    </ChangeDialog>
  );
}

export function CancelTimerDialog({ timer: { key, id, name, type, dueAt, repeat } }: { readonly timer: Timer }) {
  const run = async (reason: string) => {
    const { cancelled, mayHaveApplied } = await post('cancelTimer', { key, id, reason });
    if (mayHaveApplied)
      return "It is cancelled, but another copy may have fired, or a handler may have replaced it. Check the key's state and timers.";
    return cancelled > 0
      ? 'The timer is cancelled.'
      : 'The timer had fired or been replaced, so nothing was cancelled.';
  };
  return (
    <ChangeDialog title="Cancel the timer" action="Cancel the timer" reason="required" isDestructive run={run}>
      <QuotedKey name={key} />
      <p>
        <UserText text={name === null ? `The delayed ${type}` : `The ${type} of the timer "${name}"`} most={400} />,
        which is due at <Time at={dueAt} />, will not run{repeat && ', then or ever again'}.
      </p>
    </ChangeDialog>
  );
}
