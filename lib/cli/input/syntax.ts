import { whyNotJson } from '../../text/json';

/** A body from the command line. It is never parsed and written again, so its numbers keep every digit. */
export function checkBody(text: string, { raw }: { readonly raw?: boolean }): string {
  try {
    if (!raw) JSON.parse(text);
  } catch (cause) {
    const wayOut = `put it in single quotes, as in '{"amount": 5}', or add --raw to send other text`;
    throw new Error(`the body ${whyNotJson(text)}; ${wayOut}`, { cause });
  }
  return text;
}
