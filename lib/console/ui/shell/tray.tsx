import { X } from 'lucide-react';
import { useEffect, useState, type ReactNode } from 'react';
import { safe } from '../../../text/lines';
import { number } from '../../../text/numbers';
import type { Job } from '../../jobs';
import { refreshAll, useRead } from '../data/reading';
import { TONE_ICONS, type Tone } from '../parts/basics';
import { Busy } from '../parts/states';

const SHOWN_MS = 10_000;
const OUTCOMES = {
  finished: ['good', 'finished'],
  incomplete: ['warning', 'needs another look'],
  failed: ['bad', 'failed'],
} as const;

export interface Announcement {
  readonly text: string;
}

/** What the last change did, and the progress of long ones, on whichever screen the operator is. */
export function Tray({ announcement }: { readonly announcement?: Announcement }) {
  const [dismissed, setDismissed] = useState<Announcement>();
  const [isAnyRunning, setAnyRunning] = useState(false);
  const { data: jobs } = useRead('jobs', {}, { everyMs: isAnyRunning ? 400 : 10_000 });
  /** The jobs that are not shown. At first, those that had finished well before the page was opened. */
  const [hidden, setHidden] = useState<readonly number[]>();
  if (jobs && !hidden) setHidden(jobs.filter(({ status }) => status === 'finished').map(({ id }) => id));
  const running = jobs?.filter(({ status }) => status === 'running').length ?? 0;
  if (running > 0 !== isAnyRunning) setAnyRunning(running > 0);

  const lastEnded = jobs?.flatMap(({ id, status }) => (status === 'running' ? [] : id)).join();
  useEffect(() => {
    if (lastEnded) refreshAll();
  }, [lastEnded]);

  return (
    <div className="tray" role="log" aria-label="Changes">
      {jobs
        ?.filter(({ id }) => !hidden?.includes(id))
        .map((job) => (
          <JobCard key={job.id} job={job} dismiss={() => setHidden((ids = []) => [...ids, job.id])} />
        ))}
      {announcement && announcement !== dismissed && (
        <Toast key={announcement.text} tone="info" dismiss={() => setDismissed(announcement)}>
          {safe(announcement.text)}
        </Toast>
      )}
    </div>
  );
}

function JobCard({ job: { title, status, done, total, lines }, dismiss }: { job: Job; dismiss: () => void }) {
  if (status === 'running') {
    return (
      <div className="toast stack">
        <Busy>
          {safe(title)}
          {total === undefined ? '…' : `: ${number(done)} of ${number(total)}`}
        </Busy>
        <progress aria-label={title} max={total} value={total === undefined ? undefined : done} />
      </div>
    );
  }
  const [tone, outcome] = OUTCOMES[status];
  return (
    <Toast tone={tone} dismiss={dismiss}>
      <strong>
        {safe(title)}: {outcome}
      </strong>
      {lines.map((line) => (
        <p key={line} className={line.startsWith(' ') ? 'item' : undefined}>
          {safe(line)}
        </p>
      ))}
    </Toast>
  );
}

/** Good news goes by itself, and the rest stays until it is dismissed. */
function Toast({ tone, dismiss, children }: { tone: Tone; dismiss: () => void; children: ReactNode }) {
  const [hasExpired, setExpired] = useState(false);
  useEffect(() => {
    const timer = setTimeout(() => setExpired(true), SHOWN_MS);
    return () => clearTimeout(timer);
  }, []);
  useEffect(() => {
    if (hasExpired && (tone === 'good' || tone === 'info')) dismiss();
  }, [hasExpired, tone, dismiss]);
  const Icon = TONE_ICONS[tone];
  return (
    <div className={`toast ${tone}`}>
      <Icon />
      <div className="grow">{children}</div>
      <button type="button" className="quiet" aria-label="Dismiss" onClick={dismiss}>
        <X />
      </button>
    </div>
  );
}
