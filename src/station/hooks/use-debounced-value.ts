import { useEffect, useState } from 'react';

const DEBOUNCE_MS = 200;

/** Returns `text` once it has been unchanged for `DEBOUNCE_MS`, and the previous value until then. */
export function useDebouncedValue(text: string): string {
  const [debouncedText, setDebouncedText] = useState(text);
  useEffect(() => {
    const timer = setTimeout(setDebouncedText, DEBOUNCE_MS, text);
    return () => clearTimeout(timer);
  }, [text]);
  return debouncedText;
}
