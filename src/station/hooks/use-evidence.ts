import { useQuery } from '@tanstack/react-query';
import type { ResponseBody } from '../../contract/schemas.ts';
import { callApi } from '../api/session.ts';
import type { QueryResult } from './use-api-query.ts';

export type EvidenceStepView = ResponseBody<'evidence'>['steps'][number];

/** Fetches the doer's log. A refetch requests only the steps after the last cached one. */
export function useEvidence(missionKey: string): QueryResult<EvidenceStepView[]> {
  return useQuery({
    queryKey: ['evidence', missionKey],
    async queryFn({ client, queryKey, signal }) {
      const cachedSteps = client.getQueryData<EvidenceStepView[]>(queryKey) ?? [];
      const query = { after: cachedSteps.at(-1)?.n ?? 0 };
      const { steps } = await callApi('evidence', { id: missionKey, signal, query });
      return [...cachedSteps, ...steps];
    },
    meta: { isInvalidatedBy: ({ data }) => data.mission === missionKey },
  });
}
