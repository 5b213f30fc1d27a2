import { Check, Copy } from 'lucide-react';
import { useMemo, useState } from 'react';
import { indentJson } from '../../../text/json';
import { safe } from '../../../text/lines';
import { Pager } from './table';

/** A browser takes seconds to lay out a megabyte of text. */
const PAGE_LENGTH = 20_000;
const LINE_LENGTH = 200;

/** A page begins with a line, if one begins nearby. Otherwise it at least keeps a character of two code units whole. */
function startOf(text: string, page: number): number {
  const at = page * PAGE_LENGTH;
  if (at === 0 || at >= text.length) return at;
  const lineEnd = text.slice(at - LINE_LENGTH, at).lastIndexOf('\n');
  return lineEnd >= 0 ? at - LINE_LENGTH + lineEnd + 1 : at - Number((text.codePointAt(at - 1) ?? 0) > 0xffff);
}

/** Users' text of any length. JSON is indented and never parsed, so its numbers keep every digit. */
export function TextBlock({ text, label, asItIs }: { text: string; label: string; asItIs?: boolean }) {
  const shown = useMemo(() => (asItIs ? text : indentJson(text)), [text, asItIs]);
  const [wanted, setPage] = useState(0);
  const [copied, setCopied] = useState<string>();
  const pages = Math.max(1, Math.ceil(shown.length / PAGE_LENGTH));
  const page = Math.min(wanted, pages - 1);
  const lines = shown
    .slice(startOf(shown, page), startOf(shown, page + 1))
    .replace(/[^\n\t]+/g, (part) => safe(part.replace(/\r$/, '')));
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
