import { useQuery } from '@tanstack/react-query';
import { formatActivity } from '../../../contract/mission-status.ts';
import type { Activity } from '../../../domain/mission/activity.ts';
import { matchNoMessage } from '../../api/invalidation.ts';
import { callApi } from '../../api/session.ts';
import { Timestamp } from '../labels.tsx';
import { Panel } from '../layout.tsx';

const POLL_INTERVAL_MS = 1000;
const VISIBLE_LINE_COUNT = 12;

type OutputTail = { lines: string[]; cursor?: string };

/** Shows the running command with its latest lines. The event stream has no command output, so this polls. */
export function ActivityPanel({ id, activity }: { id: string; activity: Activity }) {
  const { data: tail } = useQuery({
    queryKey: ['liveOutput', id, activity.since],
    async queryFn({ client, queryKey, signal }): Promise<OutputTail> {
      const { lines = [], cursor } = client.getQueryData<OutputTail>(queryKey) ?? {};
      const output = await callApi('liveOutput', { id, signal, query: { cursor } });
      const newLines = output.segments.flatMap((segment) => (segment.since === activity.since ? segment.lines : []));
      return { lines: [...lines, ...newLines].slice(-VISIBLE_LINE_COUNT), cursor: output.cursor ?? undefined };
    },
    refetchInterval: POLL_INTERVAL_MS,
    meta: { isInvalidatedBy: matchNoMessage },
  });
  return (
    <Panel title="Activity" aside={<Timestamp value={activity.since} />}>
      <div className="panel-body">
        <p role="status">It is {formatActivity(activity)}</p>
        {tail && tail.lines.length > 0 && <pre className="output expanded">{tail.lines.join('\n')}</pre>}
      </div>
    </Panel>
  );
}
