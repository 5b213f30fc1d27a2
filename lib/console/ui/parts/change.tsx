// Every change goes through one dialog, which names the context and Region, asks first, and takes a reason.
import { createContext, use, useEffect, useId, useRef, useState, type ReactNode } from 'react';
import { refreshAll } from '../data/reading';
import { useSession } from '../data/session';
import { Notice, sentence } from './basics';
import { Form, Input, type Values } from './fields';
import { Busy } from './states';

export interface Overlays {
  /** The dialog belongs to the page, so it stays as it was opened while the row that opened it changes or goes. */
  setDialog(this: void, dialog: ReactNode): void;
  announce(this: void, text: string): void;
}

export const OverlaysContext = createContext<Overlays>({ setDialog() {}, announce() {} });

interface ButtonProps {
  readonly dialog: ReactNode;
  readonly look?: 'primary' | 'danger';
  /** For screen readers, where the button is one of many with the same text. */
  readonly label?: string;
  readonly children: ReactNode;
}

export function ChangeButton({ dialog, look, label, children }: ButtonProps) {
  const { setDialog } = use(OverlaysContext);
  const { readOnly } = useSession();
  return (
    <button
      type="button"
      className={look}
      aria-label={label}
      disabled={readOnly}
      title={readOnly ? 'This console is read-only' : undefined}
      onClick={() => setDialog(dialog)}
    >
      {children}
    </button>
  );
}

interface DialogProps {
  readonly title: string;
  /** The text of the button that makes the change. */
  readonly action: string;
  readonly reason: 'required' | 'optional' | 'none';
  readonly isDestructive?: boolean;
  readonly isWide?: boolean;
  /** False while something that the operator must see first is missing. */
  readonly isReady?: boolean;
  /** It stays open for the answer. */
  readonly staysOpen?: boolean;
  /** Resolves with what to tell the operator, unless a job will. `reason` is empty if none was given. */
  readonly run: (reason: string, value: Values) => Promise<string | object | void>;
  readonly children?: ReactNode;
}

export function ChangeDialog(props: DialogProps) {
  const { title, action, reason, isDestructive, isWide, isReady = true, staysOpen, run, children } = props;
  const { setDialog, announce } = use(OverlaysContext);
  const { context, region } = useSession();
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  const [{ isBusy, error }, setOutcome] = useState<{ isBusy?: boolean; error?: Error }>({});
  useEffect(() => dialog.current?.showModal(), []);

  const submit = async (value: Values) => {
    if (isBusy || !isReady) return;
    setOutcome({ isBusy: true });
    try {
      const told = await run(value('reason').trim(), value);
      if (typeof told === 'string') announce(told);
      setOutcome({});
      if (!staysOpen) dialog.current?.close();
    } catch (error) {
      setOutcome({ error: error as Error });
      // The change goes on if the dialog is closed meanwhile, and its failure must not go unseen.
      if (!dialog.current?.open) announce(`${title} failed. ${sentence((error as Error).message)}`);
    }
    refreshAll();
  };

  return (
    <dialog ref={dialog} className={isWide ? 'wide' : ''} aria-labelledby={titleId} onClose={() => setDialog(null)}>
      <Form onValues={(value) => void submit(value)}>
        <header>
          <h2 id={titleId}>{title}</h2>
          <span className="muted mono">
            {context} · {region}
          </span>
        </header>
        <div className="stack">
          {children}
          {reason !== 'none' && (
            <Input
              label={reason === 'required' ? 'Reason' : 'Reason (optional)'}
              hint="The audit keeps it, with your name."
              name="reason"
              required={reason === 'required'}
              pattern={reason === 'required' ? '.*\\S.*' : undefined}
              maxLength={1000}
            />
          )}
          {error && <Notice tone="bad">{sentence(error.message)}</Notice>}
        </div>
        <footer>
          <span className="grow">{isBusy && <Busy>Working…</Busy>}</span>
          <button type="button" onClick={() => dialog.current?.close()}>
            {staysOpen || isBusy ? 'Close' : 'Cancel'}
          </button>
          <button type="submit" className={isDestructive ? 'primary danger' : 'primary'} disabled={isBusy || !isReady}>
            {action}
          </button>
        </footer>
      </Form>
    </dialog>
  );
}
