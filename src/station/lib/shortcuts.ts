import { useEffectEvent, useLayoutEffect } from 'react';
import { flushSync } from 'react-dom';
import { createStore } from './store.ts';

type ShortcutBindings = { handlers: Record<string, () => void>; repeatableKeys: string[] };

const bindingSources = new Set<() => ShortcutBindings>();

/** `prefix` is the typed part of a shortcut that has several characters. */
export const shortcutStore = createStore({ isPaused: false, prefix: '' });

/** Ignores shortcuts until Escape, Tab or a click, so that the rest of a typed sentence triggers none. */
export const pauseShortcuts = (): void => shortcutStore.set({ isPaused: true, prefix: '' });

function resetShortcuts(): void {
  const { isPaused, prefix } = shortcutStore.get();
  if (isPaused || prefix) shortcutStore.set({ isPaused: false, prefix: '' });
}

/** AltGr reports Control and Alt on Windows. */
export const isCharacterKey = (event: KeyboardEvent): boolean =>
  [...event.key].length === 1 &&
  (event.getModifierState('AltGraph') || !(event.ctrlKey || event.metaKey || event.altKey));

function dispatchCharacter(event: KeyboardEvent, sequence: string): void {
  const bindings = [...bindingSources].map((getBindings) => getBindings());
  const match = bindings.find(({ handlers }) => Object.hasOwn(handlers, sequence));
  if (event.repeat && !match?.repeatableKeys.includes(sequence)) return;
  if (match) {
    resetShortcuts();
    // Renders synchronously, so that the next key reaches the new selection or the new dialog.
    flushSync(() => match.handlers[sequence]?.());
  } else if (bindings.some(({ handlers }) => Object.keys(handlers).some((name) => name.startsWith(sequence)))) {
    shortcutStore.set({ isPaused: false, prefix: sequence });
  } else pauseShortcuts();
}

function handleKeyDown(event: KeyboardEvent): void {
  if (event.defaultPrevented || document.querySelector('dialog[open], :is(input, textarea, select):focus')) return;
  const { isPaused, prefix } = shortcutStore.get();
  const isTyping = isPaused || prefix !== '';
  if (event.key === 'Escape' || event.key === 'Tab') resetShortcuts();
  // Within typed text, Enter and Space must not activate the focused button.
  else if (event.key === 'Enter' && isTyping) event.preventDefault();
  else if (isCharacterKey(event) && (event.key !== ' ' || isTyping)) {
    event.preventDefault();
    if (!isPaused) dispatchCharacter(event, prefix + event.key.toLowerCase());
  }
}

/** Installs the only shortcut listener, and returns the function that removes it. */
export function listenForShortcuts(): () => void {
  addEventListener('keydown', handleKeyDown);
  addEventListener('pointerdown', resetShortcuts, true);
  resetShortcuts();
  return () => {
    removeEventListener('keydown', handleKeyDown);
    removeEventListener('pointerdown', resetShortcuts, true);
  };
}

/** Binds keys or key sequences, typed outside any field or dialog. A held key counts once, unless it is in `repeatable`. */
export function useShortcuts(handlers: ShortcutBindings['handlers'], repeatableKeys: string[] = []): void {
  const getBindings = useEffectEvent(() => ({ handlers, repeatableKeys }));
  useLayoutEffect(() => {
    const bindingSource = () => getBindings();
    bindingSources.add(bindingSource);
    return () => {
      bindingSources.delete(bindingSource);
    };
  }, []);
}
