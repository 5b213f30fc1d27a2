import { Moon, Sun } from 'lucide-react';
import { useState } from 'react';

const STORED_AS = 'laneway-theme';

/** Until the operator chooses, the page follows the system. */
export function applyTheme(): void {
  document.documentElement.style.colorScheme = localStorage.getItem(STORED_AS) ?? '';
}

export function ThemeSwitch() {
  const [chosen, setChosen] = useState(() => localStorage.getItem(STORED_AS));
  const isDark = chosen ? chosen === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  const other = isDark ? 'light' : 'dark';
  const choose = () => {
    localStorage.setItem(STORED_AS, other);
    applyTheme();
    setChosen(other);
  };
  return (
    <button type="button" className="quiet" aria-label={`Use the ${other} theme`} onClick={choose}>
      {isDark ? <Sun /> : <Moon />}
    </button>
  );
}
