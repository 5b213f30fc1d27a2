import { KeyRound } from 'lucide-react';
import { useEffect, useRef, useState, type ReactNode } from 'react';
import { navigate } from 'wouter/use-browser-location';
import { keyLink } from '../data/address';
import { isProblem } from '../data/calls';
import { useSession, useWatch } from '../data/session';
import { Badge, sentence } from '../parts/basics';
import { Form } from '../parts/fields';
import { ThemeSwitch } from './theme';

/** A call to AWS can hang for much longer before it fails. */
const STALE_MS = 12_000;

export function TopBar({ children }: { readonly children: ReactNode }) {
  const { context, region, readOnly } = useSession();
  return (
    <header className="top-bar">
      <div className="identity">
        <img src="/assets/icon.svg" alt="Laneway" width={24} height={24} />
        <strong title="The context">{context}</strong>
        <Badge>{region}</Badge>
        {readOnly && <Badge tone="info">Read-only</Badge>}
        <Liveness />
      </div>
      {children}
      <KeyFinder />
      <ThemeSwitch />
    </header>
  );
}

function Liveness() {
  const { data, error, updatedAt } = useWatch();
  const [lateSince, setLateSince] = useState<number>();
  useEffect(() => {
    const timer = setTimeout(() => setLateSince(updatedAt), STALE_MS);
    return () => clearTimeout(timer);
  }, [updatedAt]);
  if (error) {
    const state = isProblem(error, 'denied')
      ? 'Denied'
      : isProblem(error, 'unreachable')
        ? 'Disconnected'
        : 'Out of date';
    return (
      <span className="liveness bad" role="status" title={sentence(error.message)}>
        {state}
      </span>
    );
  }
  const isLate = lateSince === updatedAt;
  const [tone, state] = isLate
    ? ['warning', 'Out of date']
    : !data
      ? ['', 'Connecting']
      : data.isAsleep
        ? ['', 'Asleep']
        : ['good', 'Live'];
  return (
    <span className={`liveness ${tone}`} role="status">
      {state}
    </span>
  );
}

function KeyFinder() {
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    const onKey = (event: KeyboardEvent) => {
      if (event.key !== '/' || (event.target as Element).closest('input, textarea, select, dialog')) return;
      event.preventDefault();
      input.current?.select();
    };
    addEventListener('keydown', onKey);
    return () => removeEventListener('keydown', onKey);
  }, []);
  return (
    <Form role="search" className="search" onValues={(value) => navigate(keyLink(value('key')))}>
      <KeyRound />
      <input ref={input} name="key" aria-label="Go to a key" placeholder="Go to a key" autoComplete="off" required />
      <kbd aria-hidden>/</kbd>
    </Form>
  );
}
