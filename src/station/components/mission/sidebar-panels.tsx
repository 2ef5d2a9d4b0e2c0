import { formatLanding } from '../../../contract/mission-status.ts';
import type { MissionView } from '../../../contract/mission-view.ts';
import { formatNumber, formatUsd } from '../../lib/format.ts';
import { MissionLink, Timestamp } from '../labels.tsx';
import { DataTable, DescriptionList, Panel } from '../layout.tsx';

const TOKEN_LABELS = { input: 'Input tokens', cached: 'Cached', cacheWrite: 'Cache writes', output: 'Output' } as const;

export const CostPanel = ({ mission: { cost, reviewCost, maxUsd } }: { mission: MissionView }) => (
  <Panel title="Cost" aside={maxUsd !== null && `capped at ${formatUsd(maxUsd)}`}>
    <DataTable columns={['Measure', '#Fill', '#Review']}>
      <tr>
        <th scope="row">Dollars</th>
        <td className="numeric">{formatUsd(cost.usd)}</td>
        <td className="numeric">{formatUsd(reviewCost.usd)}</td>
      </tr>
      {(Object.keys(TOKEN_LABELS) as (keyof typeof TOKEN_LABELS)[]).map((field) => (
        <tr key={field}>
          <th scope="row">{TOKEN_LABELS[field]}</th>
          <td className="numeric muted">{formatNumber(cost[field])}</td>
          <td className="numeric muted">{formatNumber(reviewCost[field])}</td>
        </tr>
      ))}
    </DataTable>
  </Panel>
);

const PARENT_LABELS = { offer: 'Parent', replay: 'Replay of', revision: 'Revision of', deep: 'Report on' };

export function LineagePanel({ mission: { parent, replay, after, purpose } }: { mission: MissionView }) {
  if (!parent && !replay && !after) return null;
  const renderLink = (key: string | null) => key && <MissionLink missionKey={key} />;
  return (
    <Panel title="Lineage">
      <DescriptionList
        items={{
          'Starts after': renderLink(after),
          [PARENT_LABELS[purpose]]: renderLink(parent),
          'Replayed as': renderLink(replay),
        }}
      />
    </Panel>
  );
}

export function DetailsPanel({ mission }: { mission: MissionView }) {
  const { doer, settlement, ruling, harness, room, branch, mergedAt, undoneAt, runUrl } = mission;
  return (
    <Panel title="Particulars">
      <DescriptionList
        items={{
          'Offered by': mission.label ? `${mission.by} (${mission.label})` : mission.by,
          Doer: doer && `${doer.model ?? doer.mind} on ${doer.host}`,
          Workspace: <code>{mission.workspace}</code>,
          Branch: branch && <code>{branch}</code>,
          Landing: mission.landing && formatLanding(mission.landing),
          Merged: mergedAt && <Timestamp value={mergedAt} />,
          Undone: undoneAt && <Timestamp value={undoneAt} />,
          Protected: mission.protect.join(', '),
          Granted: mission.capabilities.join(', '),
          Room: room === mission.key ? 'its own' : <a href="#/rooms">{room}</a>,
          Lessons: mission.lessons.map(({ text }) => text).join('\n'),
          Harness: harness && <code>{harness.stamp}</code>,
          Page: settlement && <a href={`#/pages/${settlement.page}`}>{settlement.page}</a>,
          Ruling: ruling && `${ruling.verdict} by ${ruling.by}${ruling.note ? `: ${ruling.note}` : ''}`,
          Run: runUrl && (
            <a href={runUrl} target="_blank" rel="noreferrer">
              Open in the Temporal UI
            </a>
          ),
        }}
      />
    </Panel>
  );
}
