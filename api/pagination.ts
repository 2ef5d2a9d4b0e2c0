import { createNewestRange, type SeqRange } from '../src/blotter/read/queries.ts';

type PaginationQuery = { limit: number; cursor?: string };

/** Reads one page of a list, newest first. It reads `limit + 1` items to detect whether a next page exists. */
export async function readPaginated<Item>(
  query: PaginationQuery,
  readItems: (range: SeqRange) => Promise<Item[]>,
  getItemSeq: (item: Item) => number,
) {
  const candidates = await readItems({
    ...createNewestRange(query.limit + 1),
    ...(query.cursor && { before: Number(query.cursor) }),
  });
  const items = candidates.slice(0, query.limit);
  const lastItem = items.at(-1);
  return { items, next: lastItem && candidates.length > items.length ? String(getItemSeq(lastItem)) : null };
}

/** Like `readPaginated`, for an in-memory list. Removing an item between two requests causes no item to be skipped. */
export async function paginateInMemory<Item>(query: PaginationQuery, oldestFirst: Iterable<Item>) {
  const indexedItems = [...oldestFirst].map((item, seq) => ({ item, seq }));
  const { items, next } = await readPaginated(
    query,
    async ({ before }) => indexedItems.slice(0, before).reverse(),
    getSeq,
  );
  return { items: items.map(({ item }) => item), next };
}

export const getSeq = ({ seq }: { seq: number }): number => seq;
