import { useState } from 'react';
import type { QueueEntry } from '../components/queue/entries.ts';
import { useShortcuts } from '../lib/shortcuts.ts';

export interface QueueSelection {
  selectedEntry: QueueEntry | null;
  /** False if `selectedEntry` is no longer in the queue. */
  isListed: boolean;
  selectEntry(entry: QueueEntry | null): void;
  /** Marks the selected entry as resolved and selects an adjacent one, unless the selection has changed since. */
  selectNextUnresolved(): void;
}

/**
 * Tracks the selection by mission key, not by index. Only the user's navigation or action changes it: an entry stays
 * selected when `entries` reorders or omits it.
 */
export function useQueueSelection(entries: QueueEntry[]): QueueSelection {
  const [storedEntry, selectEntry] = useState<QueueEntry | null>(null);
  // `entries` still has a resolved entry until the refetch ends, and it must not be selected automatically again.
  const [resolvedEntry, setResolvedEntry] = useState<QueueEntry | null>(null);
  const isUnresolved = ({ key, status }: QueueEntry) => key !== resolvedEntry?.key || status !== resolvedEntry.status;
  const firstUnresolved = entries.find(isUnresolved);
  if (!storedEntry && firstUnresolved) selectEntry(firstUnresolved);

  const index = entries.findIndex(({ key }) => key === storedEntry?.key);
  const selectedEntry = entries[index] ?? storedEntry;
  const moveSelection = (offset: number) => selectEntry(entries[index < 0 ? 0 : index + offset] ?? storedEntry);
  useShortcuts({ j: () => moveSelection(1), k: () => moveSelection(-1) }, ['j', 'k']);
  return {
    selectedEntry,
    isListed: index >= 0,
    selectEntry,
    selectNextUnresolved() {
      setResolvedEntry(selectedEntry);
      const nextEntry = [entries[index + 1], entries[index - 1]].find((entry) => entry && isUnresolved(entry)) ?? null;
      selectEntry((currentEntry) => (currentEntry?.key === storedEntry?.key ? nextEntry : currentEntry));
    },
  };
}
