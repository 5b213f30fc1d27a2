import { CircleAlert, CircleCheck, Info, TriangleAlert, type LucideIcon } from 'lucide-react';
import { useEffect, useId, type ReactNode } from 'react';
import { Link } from 'wouter';
import { safe, shorten } from '../../../text/lines';
import { clockTime } from '../../../text/numbers';
import { keyLink } from '../data/address';
import { useSession } from '../data/session';

export type Tone = 'good' | 'info' | 'warning' | 'bad';

export const TONE_ICONS: Record<Tone, LucideIcon> = {
  good: CircleCheck,
  info: Info,
  warning: TriangleAlert,
  bad: CircleAlert,
};

interface Parent {
  readonly children?: ReactNode;
}

interface ScreenProps extends Parent {
  readonly title: string;
  /** The view that this one is a part of. */
  readonly within?: readonly [title: string, href: string];
  readonly actions?: ReactNode;
}

export function Screen({ title, within, actions, children }: ScreenProps) {
  const { context } = useSession();
  useEffect(() => {
    document.title = `${safe(shorten(title, 60))} · ${context}`;
  }, [title, context]);
  return (
    <>
      <div className="screen-head">
        <div className="screen-title">
          {within && <Link href={within[1]}>{within[0]}</Link>}
          <h1>
            <UserText text={title} most={200} />
          </h1>
        </div>
        <div className="row">{actions}</div>
      </div>
      {children}
    </>
  );
}

interface CardProps extends Parent {
  readonly title: string;
  readonly note?: ReactNode;
  readonly actions?: ReactNode;
}

export function Card({ title, note, actions, children }: CardProps) {
  const id = useId();
  return (
    <section className="card" aria-labelledby={id}>
      <div className="card-head">
        <h2 id={id}>{safe(title)}</h2>
        <span className="muted grow">{note}</span>
        {actions && <div className="row">{actions}</div>}
      </div>
      {children}
    </section>
  );
}

export const Badge = ({ tone, children }: Parent & { readonly tone?: Tone }) => (
  <span className={`badge ${tone ?? ''}`}>{children}</span>
);

export function Notice({ tone, children }: Parent & { readonly tone: Tone }) {
  const Icon = TONE_ICONS[tone];
  return (
    <div className={`notice ${tone}`} role={tone === 'bad' ? 'alert' : 'status'}>
      <Icon />
      <div className="grow">{children}</div>
    </div>
  );
}

/** White space at either end cannot be seen, and yet it makes another key. */
const spellEnds = (text: string) =>
  text.replace(/^\s|\s$/g, (space) => `\\u${space.charCodeAt(0).toString(16).padStart(4, '0')}`);

/** One line that a sender or a handler has chosen. Its marks are spelt out, so it cannot pass for another text. */
export const UserText = ({ text, most = 160 }: { readonly text: string; readonly most?: number }) => (
  <bdi title={text.length > most ? safe(shorten(text, 1000)) : undefined}>{spellEnds(safe(shorten(text, most)))}</bdi>
);

export const KeyLink = ({ name }: { readonly name: string }) => (
  <Link className="mono" href={keyLink(name)}>
    <UserText text={name} most={60} />
  </Link>
);

/** Local time, with the day unless that is today. */
export function Time({ at }: { readonly at: number }) {
  const date = new Date(at);
  const isToday = date.toDateString() === new Date().toDateString();
  const day = isToday ? '' : `${date.toLocaleDateString(undefined, { dateStyle: 'medium' })} `;
  return (
    <time dateTime={date.toISOString()} title={date.toISOString()}>
      {day + clockTime(at)}
    </time>
  );
}

/** Names and values. One without a value is left out. */
export function Facts({ facts }: { readonly facts: readonly (readonly [name: string, value: ReactNode])[] }) {
  return (
    <dl className="facts">
      {facts.map(
        ([name, value]) =>
          Boolean(value) && (
            <div key={name}>
              <dt>{safe(name)}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

/** A share from 0 to 1. */
export const Meter = ({ share }: { readonly share: number }) => (
  <span className={`meter ${share > 0.85 ? 'high' : ''}`} aria-hidden>
    <span style={{ width: `${Math.min(100, share * 100)}%` }} />
  </span>
);

export function duration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 120_000) return `${Number((ms / 1000).toFixed(1))} s`;
  return ms < 7_200_000 ? `${Math.round(ms / 60_000)} min` : `${Math.round(ms / 3_600_000)} h`;
}

/** The admin API's causes begin in lower case and have no full stop. One that begins with a name keeps its case. */
export function sentence(text: string): string {
  const start = /^(the|this|there|no|at|a|it|its|permission|nothing|commands|too|several)\b/.test(text);
  return `${safe(start ? text.charAt(0).toUpperCase() + text.slice(1) : text)}${/[.?]$/.test(text) ? '' : '.'}`;
}
