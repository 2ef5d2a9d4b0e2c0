import { useState } from 'react';

const THEME_STORAGE_KEY = 'xmesh-theme';
const { dataset } = document.documentElement;
dataset.theme = localStorage.getItem(THEME_STORAGE_KEY) ?? 'auto';

export function ThemeSelect() {
  const [theme, setTheme] = useState(dataset.theme);
  function selectTheme(selectedTheme: string) {
    localStorage.setItem(THEME_STORAGE_KEY, selectedTheme);
    dataset.theme = selectedTheme;
    setTheme(selectedTheme);
  }
  return (
    <select className="subtle" aria-label="Theme" value={theme} onChange={({ target }) => selectTheme(target.value)}>
      <option value="auto">Auto</option>
      <option value="light">Light</option>
      <option value="dark">Dark</option>
    </select>
  );
}
