// Polling. The query library pauses it while the tab is hidden, and looks again as soon as it shows.
import { focusManager, QueryClient, useQuery } from '@tanstack/react-query';
import type { InputOf, ResultOf, Taking } from '../../api';
import { get, isProblem } from './calls';

const EVERY_MS = 3000;
/** A read that takes long, such as a count of all that is parked, is repeated only after this many times as long. */
const REST_FACTOR = 8;

// The console is on loopback, so it answers whether or not the browser believes that it is online.
export const queryClient = new QueryClient({ defaultOptions: { queries: { retry: false, networkMode: 'always' } } });

export const refreshAll = () => void queryClient.invalidateQueries();

/** What is known of one thing. With both `data` and `error`, the data is from before the error. */
export interface Reading<Data> {
  readonly data?: Data;
  readonly error: Error | null;
  readonly updatedAt: number;
  readonly isFetching: boolean;
}

export interface Timing {
  /** `false`: it is read once for each time that it is shown, and after a change. */
  readonly everyMs?: number | false;
}

/** `showSoFar` lets a read of many steps show what it has. There is none while the whole of an earlier read is shown. */
export type Load<Data> = (signal: AbortSignal, showSoFar?: (data: Data) => void) => Promise<Data>;

export function useReading<Data>(key: readonly unknown[], load: Load<Data>, timing: Timing = {}): Reading<Data> {
  const { everyMs = EVERY_MS } = timing;
  /** `tookMs` is there once the read has ended. */
  type Timed = { readonly value: Data; readonly tookMs?: number };
  const restMs = (timed?: Timed) => REST_FACTOR * (timed?.tookMs ?? 0);
  const { data, error, dataUpdatedAt, isFetching } = useQuery<Timed>({
    queryKey: key,
    async queryFn({ signal }) {
      const startedAt = performance.now();
      const isFirst = queryClient.getQueryData<Timed>(key)?.tookMs === undefined;
      const showSoFar = (soFar: Data) =>
        void (signal.aborted || queryClient.setQueryData<Timed>(key, { value: soFar }));
      const value = await load(signal, isFirst ? showSoFar : undefined);
      return { value, tookMs: performance.now() - startedAt };
    },
    staleTime: ({ state }) => restMs(state.data),
    refetchInterval: ({ state }) =>
      everyMs !== false && !isProblem(state.error, 'token') && Math.max(everyMs, Math.min(restMs(state.data), 120_000)),
    ...(everyMs === false && { gcTime: 0, refetchOnWindowFocus: false }),
  });
  return { data: data?.value, error, updatedAt: dataUpdatedAt, isFetching };
}

export function useRead<Name extends Taking<'GET'>>(name: Name, input: InputOf<Name>, timing?: Timing) {
  return useReading<ResultOf<Name>>([name, input], (signal) => get(name, input, signal), timing);
}

/** A read of many steps waits here between them, so that a hidden tab reads nothing. */
export function untilVisible(): Promise<void> {
  return new Promise((resolve) => {
    if (focusManager.isFocused()) return resolve();
    const unsubscribe = focusManager.subscribe((isVisible) => {
      if (!isVisible) return;
      unsubscribe();
      resolve();
    });
  });
}
