import { shortcutStore } from '../../lib/shortcuts.ts';

/** Shows a partly typed shortcut, or that shortcuts are paused. */
export function ShortcutStatus() {
  const { isPaused, prefix } = shortcutStore.useValue();
  return (
    <div role="status">
      {(isPaused || prefix) && (
        <p className="toast shortcuts">{isPaused ? 'Typing paused the shortcuts. Press Esc to resume.' : prefix}</p>
      )}
    </div>
  );
}
