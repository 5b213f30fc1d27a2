import type { HeldBack } from '../../../admin';
import { HELD_BACK_BECAUSE } from '../../../admin/words';
import { counted, number } from '../../../text/numbers';
import { post } from '../data/calls';
import { useRead } from '../data/reading';
import { Badge, Card, KeyLink, Time, UserText } from '../parts/basics';
import { ChangeButton, ChangeDialog } from '../parts/change';
import { Loaded } from '../parts/states';
import { TextBlock } from '../parts/text-block';

const KEYS_SHOWN = 5;

/** Outages, and other keys that wait without being parked. It shows nothing while there are none. */
export function HeldBackGroups({ search = '' }: { readonly search?: string }) {
  const reading = useRead('heldBack', {});
  const { groups = [], napping = [] } = reading.data ?? {};
  const shown = groups.filter(({ type, error, examples }) =>
    [type, error, ...examples.map(({ key }) => key)].join('\n').toLowerCase().includes(search.toLowerCase()),
  );
  if (shown.length + napping.length === 0 && !reading.error) return null;
  return (
    <Card title="Held back" note="Not parked: these go on by themselves once the cause is gone">
      <Loaded reading={reading} what="what is held back">
        {() => (
          <ul className="list">
            {shown.map((group) => (
              <HeldBackRow key={`${group.endpoint} ${group.reason} ${group.type}`} group={group} />
            ))}
            {napping.map((endpoint) => (
              <li key={endpoint}>
                <Badge tone="bad">outage</Badge>
                <span className="grow">{endpoint} sleeps through an outage, so its waiting keys are not listed.</span>
                <ParkButton endpoint={endpoint} />
              </li>
            ))}
          </ul>
        )}
      </Loaded>
    </Card>
  );
}

/** With `ofKey`, it is that key's own wait, and parking takes that key alone. */
export function HeldBackRow({ group, ofKey }: { readonly group: HeldBack; readonly ofKey?: string }) {
  const { endpoint, reason, type, keys, since, error, stack, parkable, examples, unconfirmed } = group;
  const named = examples.slice(0, KEYS_SHOWN);
  return (
    <li>
      <Badge tone={reason === 'outage' ? 'bad' : 'warning'}>{reason}</Badge>
      <div className="grow stack tight">
        <div>
          <strong>
            {counted(keys, 'key')} {type && <UserText text={`with ${type}`} />} at {endpoint}
          </strong>{' '}
          <span className="muted">
            since <Time at={since} />, because {HELD_BACK_BECAUSE[reason]}.
            {unconfirmed && ' The leader cannot tell whether it has gone on since.'}
          </span>
        </div>
        {error && <UserText text={error} most={400} />}
        {!ofKey && (
          <div className="details">
            {named.map(({ key }) => (
              <KeyLink key={key} name={key} />
            ))}
            {keys > named.length && <span className="muted">and {number(keys - named.length)} more</span>}
          </div>
        )}
        {stack && (
          <details>
            <summary>Stack</summary>
            <TextBlock text={stack} label="the stack" asItIs />
          </details>
        )}
      </div>
      {parkable && <ParkButton endpoint={endpoint} type={type ?? undefined} ofKey={ofKey} />}
    </li>
  );
}

function ParkButton({ endpoint, type, ofKey: key }: { endpoint: string; type?: string; ofKey?: string }) {
  const run = async (reason: string) => {
    const { keys, remaining } = await post('park', { endpoint, type, key, reason });
    return `The order to park is given, for ${counted(keys, 'key')}.${remaining > 0 ? ` ${number(remaining)} have yet to follow it.` : ''}`;
  };
  const dialog = (
    <ChangeDialog title="Stop trying, and park" action="Park" reason="required" run={run}>
      <p>
        {key ? "This key's" : 'All'} <UserText text={type ?? ''} /> commands at {endpoint} that are backing off or held
        back in an outage are parked. They then run only when you retry them.
      </p>
    </ChangeDialog>
  );
  return <ChangeButton dialog={dialog}>Park</ChangeButton>;
}
