import { Check, Copy } from 'lucide-react';
import { useMemo, useState } from 'react';
import { indentJson } from '../../../text/json';
import { safe } from '../../../text/lines';
import { Pager } from './table';

/** A browser takes seconds to lay out a megabyte of text. */
const PAGE_LENGTH = 20_000;

/** Users' text of any length. JSON is indented and never parsed, so its numbers keep every digit. */
export function TextBlock({ text, label, asItIs }: { text: string; label: string; asItIs?: boolean }) {
  const shown = useMemo(() => (asItIs ? text : indentJson(text)), [text, asItIs]);
  const [wanted, setPage] = useState(0);
  const [copied, setCopied] = useState<string>();
  const pages = Math.max(1, Math.ceil(shown.length / PAGE_LENGTH));
  const page = Math.min(wanted, pages - 1);
  // A character of two code units stays whole, on the later page.
  const edge = (at: number) => at * PAGE_LENGTH - Number((shown.codePointAt(at * PAGE_LENGTH - 1) ?? 0) > 0xffff);
  const lines = shown.slice(edge(page), edge(page + 1)).replace(/[^\n\t]+/g, (part) => safe(part.replace(/\r$/, '')));
  const turnTo = (to: number) => (to < 0 || to >= pages ? undefined : () => setPage(to));
  return (
    <div className="text-block">
      <button
        type="button"
        className="quiet copy"
        aria-label={`Copy ${label}`}
        title="Copy"
        onClick={() => void navigator.clipboard.writeText(text).then(() => setCopied(text))}
      >
        {copied === text ? <Check /> : <Copy />}
      </button>
      <pre key={page} tabIndex={0} role="group" aria-label={label}>
        {lines}
      </pre>
      {pages > 1 && (
        <Pager back={turnTo(page - 1)} forward={turnTo(page + 1)}>
          Part {page + 1} of {pages}
        </Pager>
      )}
    </div>
  );
}

export function sizeOf(text: string): string {
  const { size } = new Blob([text]);
  return size < 10_240 ? `${size} bytes` : `${Math.round(size / 1024)} KiB`;
}
