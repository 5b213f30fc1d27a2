import { CircleAlert, Inbox, LoaderCircle, Lock, type LucideIcon } from 'lucide-react';
import type { ReactNode } from 'react';
import { clockTime } from '../../../text/numbers';
import { isProblem } from '../data/calls';
import type { Reading } from '../data/reading';
import { Notice, sentence } from './basics';

interface EmptyProps {
  readonly title: string;
  readonly icon?: LucideIcon;
  readonly children?: ReactNode;
}

export function Empty({ title, icon: Icon = Inbox, children }: EmptyProps) {
  return (
    <div className="empty">
      <Icon />
      <strong>{title}</strong>
      {children && <div className="muted">{children}</div>}
    </div>
  );
}

export const Busy = ({ children }: { readonly children: ReactNode }) => (
  <span className="busy" role="status">
    <LoaderCircle className="spin" /> {children}
  </span>
);

interface LoadedProps<Data> {
  readonly reading: Reading<Data>;
  /** What is being read, as in "Loading the routes". */
  readonly what: string;
  /** Takes the place of the data when the admin API refuses the read. */
  readonly refused?: (error: Error) => ReactNode;
  readonly children: (data: Data) => ReactNode;
}

/** Shows a reading, or says why it cannot: it is loading, denied or has failed. Data from before a failure is marked. */
export function Loaded<Data>({ reading: { data, error, updatedAt }, what, refused, children }: LoadedProps<Data>) {
  if (error && refused && isProblem(error, 'refused')) return refused(error);
  const isDenied = isProblem(error, 'denied');
  if (data === undefined && error) {
    return (
      <Empty
        icon={isDenied ? Lock : CircleAlert}
        title={`${isDenied ? 'AWS denied access to' : 'Could not load'} ${what}`}
      >
        {sentence(error.message)}
      </Empty>
    );
  }
  if (data === undefined) {
    return (
      <div className="empty">
        <Busy>Loading {what}…</Busy>
      </div>
    );
  }
  return (
    <>
      {error && (
        <Notice tone="warning">
          <strong>Out of date.</strong> This is from {clockTime(updatedAt)}. {sentence(error.message)}
        </Notice>
      )}
      {children(data)}
    </>
  );
}
