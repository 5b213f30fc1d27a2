// Retrying and discarding, of one message or of many. Both count first, and then act on what was counted and no more.
import { useState } from 'react';
import type { Selection } from '../../../admin';
import { counted, number } from '../../../text/numbers';
import { post } from '../data/calls';
import type { Reading } from '../data/reading';
import { useTally, type Totals } from '../data/steps';
import { Notice, UserText } from '../parts/basics';
import { ChangeButton, ChangeDialog } from '../parts/change';
import { Checkbox } from '../parts/fields';
import { Busy, Loaded } from '../parts/states';

interface Props {
  readonly selection: Selection;
  /** Says what is selected. */
  readonly about: string;
}

export function BulkButtons({ suffix = '', ...props }: Props & { readonly suffix?: string }) {
  return (
    <>
      <RetryButton {...props} suffix={suffix} />
      <ChangeButton look="danger" dialog={<DiscardDialog {...props} />}>
        Discard{suffix}
      </ChangeButton>
    </>
  );
}

export function RetryButton({ suffix, ...props }: Props & { readonly suffix?: string }) {
  return <ChangeButton dialog={<RetryDialog {...props} />}>Retry{suffix}</ChangeButton>;
}

function Count({ tally, about }: { readonly tally: Reading<Totals>; readonly about: string }) {
  return (
    <>
      <p className="quoted">
        <UserText text={about} most={400} />
      </p>
      <Loaded reading={tally} what="the count">
        {({ failed, waiting, read, isComplete }) => (
          <div className="counts">
            <span>
              <span className="figure">{number(failed)}</span> failed
            </span>
            <span>
              <span className="figure">{number(waiting)}</span> waiting
            </span>
            {!isComplete && <Busy>Counting. {number(read)} read so far.</Busy>}
          </div>
        )}
      </Loaded>
    </>
  );
}

function RetryDialog({ selection, about }: Props) {
  const tally = useTally(selection, { everyMs: false, forRetry: true });
  const totals = tally.data?.isComplete ? tally.data : undefined;
  const destinations = Object.entries(totals?.destinations ?? {});
  const total = destinations.reduce((sum, [, count]) => sum + count, 0);
  const run = (reason: string) =>
    post('retry', { selection: { ...selection, parkedUntil: totals?.lastParkedAt }, total, reason });
  return (
    <ChangeDialog
      title="Retry"
      action={totals ? `Retry ${number(total)}` : 'Retry'}
      reason="optional"
      isReady={total > 0}
      run={run}
    >
      <Count tally={tally} about={about} />
      {total > 0 && (
        <p>
          They run in each key's order: {destinations.map(([name, count]) => `${number(count)} at ${name}`).join(', ')}.
          {totals?.failed === 0 && ' Those behind a failed message run only once that is retried or discarded.'}
        </p>
      )}
      {Object.entries(totals?.stranded ?? {}).map(([name, count]) => (
        <Notice key={name} tone="warning">
          {counted(count, 'message')} will be left alone, since {name} is gone. Add a redirect from it first.
        </Notice>
      ))}
    </ChangeDialog>
  );
}

function DiscardDialog({ selection, about }: Props) {
  const tally = useTally(selection, { everyMs: false });
  const [isWaitingChosen, setWaitingChosen] = useState(false);
  const totals = tally.data?.isComplete ? tally.data : undefined;
  const { failed = 0, waiting = 0, lastParkedAt: parkedUntil } = totals ?? {};
  // Those that wait have done nothing wrong, so they are spared unless they are chosen, or are all that is selected.
  const takesWaiting = isWaitingChosen || failed === 0;
  const total = failed + (takesWaiting ? waiting : 0);
  const status = takesWaiting ? selection.status : 'failed';
  const run = (reason: string) => post('discard', { selection: { ...selection, status, parkedUntil }, total, reason });
  return (
    <ChangeDialog
      title="Discard"
      action={totals ? `Discard ${number(total)}` : 'Discard'}
      reason="required"
      isDestructive
      isReady={total > 0}
      run={run}
    >
      <Count tally={tally} about={about} />
      <p>A discarded message never runs, and the commands behind it go on. The audit keeps its body.</p>
      {failed > 0 && waiting > 0 && (
        <Checkbox onChange={(event) => setWaitingChosen(event.target.checked)}>
          Also discard the {number(waiting)} waiting
        </Checkbox>
      )}
    </ChangeDialog>
  );
}
