import type { Pagination } from '../hooks/use-pagination.ts';

type PaginationControlsProps = { pagination: Pagination; nextCursor: string | null; itemLabel: string };

export function PaginationControls({ pagination, nextCursor, itemLabel }: PaginationControlsProps) {
  const { pageNumber, showNewerPage, showOlderPage } = pagination;
  if (pageNumber === 1 && !nextCursor) return null;
  return (
    <nav className="pagination" aria-label={`More ${itemLabel}`}>
      <button type="button" disabled={pageNumber === 1} onClick={showNewerPage}>
        Newer
      </button>
      <span className="muted">Part {pageNumber}</span>
      <button type="button" disabled={!nextCursor} onClick={() => nextCursor && showOlderPage(nextCursor)}>
        Older
      </button>
    </nav>
  );
}
