import { type ReactNode, useEffect, useRef } from 'react';
import type { QueueSelection } from '../../hooks/use-queue-selection.ts';
import { Badge, Timestamp } from '../labels.tsx';
import type { QueueEntry } from './entries.ts';

function EntryRow({ entry, selection }: { entry: QueueEntry; selection: QueueSelection }) {
  const buttonRef = useRef<HTMLButtonElement>(null);
  const isSelected = entry.key === selection.selectedEntry?.key;
  useEffect(() => {
    if (isSelected) buttonRef.current?.scrollIntoView({ block: 'nearest' });
  }, [isSelected]);
  return (
    <li>
      <button ref={buttonRef} type="button" aria-current={isSelected} onClick={() => selection.selectEntry(entry)}>
        <strong>{entry.intent}</strong>
        <span className="reason">{entry.card ? `asks for ${entry.card.capability}` : entry.reason}</span>
        <span className="tags">
          <Badge status={entry.status} /> <code>{entry.key.replace('mission-', '')}</code>{' '}
          <Timestamp value={entry.bookedAt} />
        </span>
      </button>
    </li>
  );
}

type EntryListProps = { title: string; entries: QueueEntry[]; selection: QueueSelection; children?: ReactNode };

export const EntryList = ({ title, entries, selection, children }: EntryListProps) => (
  <section aria-label={title}>
    {entries.length > 0 && <h2>{title}</h2>}
    <ul>
      {entries.map((entry) => (
        <EntryRow key={entry.key} entry={entry} selection={selection} />
      ))}
    </ul>
    {children}
  </section>
);
