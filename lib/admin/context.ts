import type { Ports } from '../platform/ports';
import { readDeployment } from '../routing/deployment-store';

/** What the last deploy says about a context. */
export interface ContextInfo {
  readonly name: string;
  readonly endpoints: readonly string[];
  /** Differs once the context has been made anew. */
  readonly entryId: string;
}

export async function describeContext(ports: Ports): Promise<ContextInfo> {
  const { config, entryId } = await readDeployment(ports);
  return { name: config.name, endpoints: Object.keys(config.endpoints), entryId };
}
