// What the construct's `addSource` tells its function, and what that function tells the routers.
import * as z from 'zod/mini';
import { Format, type Shape } from './format';

/** Where a value is in a message: a path into its JSON body, such as `detail.orderId`, or one of its attributes. */
export type MessageField = string | { readonly attribute: string };

const fieldSchema = z.union([z.string(), z.object({ attribute: z.string() })]);

const settingsSchema = z.object({
  name: z.string(),
  entryQueueUrl: z.string(),
  /** Each message is in SNS's envelope. */
  isFromTopic: z.boolean(),
  key: fieldSchema,
  id: z.optional(fieldSchema),
  type: z.optional(z.string()),
});

export type SourceSettings = Shape<typeof settingsSchema>;
export const SOURCE_SETTINGS = new Format<SourceSettings>({ name: "a source's settings", schema: settingsSchema });
export const SOURCE_VARIABLE = 'LANEWAY_SOURCE';

/** A router parks a message that has this attribute, with its value as the reason, and does so again at each retry. */
export const PROBLEM_ATTRIBUTE = 'laneway-problem';

/** Where S3's notifications have the object's key. */
export const S3_KEY = 's3.object.key';

const STEP = /\.([^.[\]\s](?:[^.[\]]*[^.[\]\s])?)|\[(\d+)\]|\["([^"]+)"\]/gy;

/** The steps of a path such as `detail.items[0]["app.id"]`, which may begin with `$`. Undefined if it is none. */
export function parsePath(path: string): (string | number)[] | undefined {
  const rooted = /^\$?\[|^\$\./.test(path) ? path.replace(/^\$/, '') : `.${path}`;
  const steps = [...rooted.matchAll(STEP)];
  if (steps.map(([text]) => text).join('') !== rooted) return undefined;
  return steps.map(([, name, index, quoted]) => name ?? quoted ?? Number(index));
}
