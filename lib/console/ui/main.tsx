import { QueryClientProvider } from '@tanstack/react-query';
import { createRoot } from 'react-dom/client';
import { queryClient } from './data/reading';
import { adoptTokenFromAddress } from './data/token';
import { App } from './shell/app';
import { applyTheme } from './shell/theme';

applyTheme();
adoptTokenFromAddress();
// Opening a new launch's link in this tab changes only the fragment, which loads nothing.
addEventListener('hashchange', () => adoptTokenFromAddress() && location.reload());

createRoot(document.getElementById('root')!).render(
  <QueryClientProvider client={queryClient}>
    <App />
  </QueryClientProvider>,
);
