import { createContext, use } from 'react';
import type { ResultOf } from '../../api';
import { post } from './calls';
import { useReading } from './reading';

export const SessionContext = createContext<ResultOf<'session'> | undefined>(undefined);

/** Every screen is inside its provider. */
export const useSession = () => use(SessionContext)!;

/** It runs on every screen, so that the charts have no gaps and the top bar knows whether AWS answers. */
export const useWatch = () => useReading(['watch'], () => post('watch', {}), { everyMs: 2000 });
