import { useState } from 'react';

export interface Pagination {
  /** The query parameters that select the current page. */
  params: { limit: number; cursor: string | undefined };
  /** Starts at 1, which has the newest rows. */
  pageNumber: number;
  showOlderPage(cursor: string): void;
  showNewerPage(): void;
}

/** Cursor pagination. It returns to the first page when `resetKey` changes. */
export function usePagination(limit: number, resetKey = ''): Pagination {
  const [state, setState] = useState({ resetKey, cursors: [] as string[] });
  const cursors = state.resetKey === resetKey ? state.cursors : [];
  return {
    params: { limit, cursor: cursors.at(-1) },
    pageNumber: cursors.length + 1,
    showOlderPage: (cursor) => setState({ resetKey, cursors: [...cursors, cursor] }),
    showNewerPage: () => setState({ resetKey, cursors: cursors.slice(0, -1) }),
  };
}
