import { useQuery } from '@tanstack/react-query';
import type { RouteName } from '../../contract/routes.ts';
import type { ResponseBody } from '../../contract/schemas.ts';
import type { MessagePredicate } from '../api/invalidation.ts';
import { callApi } from '../api/session.ts';

/** The part of `UseQueryResult` that components read. After a failed refetch, both fields are set. */
export type QueryResult<Data> = { data: Data | undefined; error: Error | null };

/** Fetches the route `routeName`, and refetches it after each stream message that `isInvalidatedBy` matches. */
export function useApiQuery<Name extends RouteName>(
  routeName: Name,
  options: Parameters<typeof callApi<Name>>[1],
  isInvalidatedBy: MessagePredicate,
): QueryResult<ResponseBody<Name>> {
  return useQuery({
    queryKey: [routeName, options],
    queryFn: ({ signal }) => callApi(routeName, { ...options, signal }),
    meta: { isInvalidatedBy },
  });
}
