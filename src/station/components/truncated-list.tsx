import { type ReactNode, useState } from 'react';
import { formatNumber } from '../lib/format.ts';

type TruncatedListProps<Item> = {
  items: Item[];
  batchSize: number;
  itemLabel: string;
  children: (visibleItems: Item[]) => ReactNode;
};

/** Renders the first `batchSize` items, with a button that adds the next batch. */
export function TruncatedList<Item>({ items, batchSize, itemLabel, children }: TruncatedListProps<Item>) {
  const [visibleCount, setVisibleCount] = useState(batchSize);
  return (
    <>
      {children(items.slice(0, visibleCount))}
      {items.length > visibleCount && (
        <button type="button" className="show-more" onClick={() => setVisibleCount(visibleCount + batchSize)}>
          Show more {itemLabel} ({formatNumber(items.length - visibleCount)} left)
        </button>
      )}
    </>
  );
}
