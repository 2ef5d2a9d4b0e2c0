import type { ReactNode } from 'react';
import { normalizeMissionKey } from '../../contract/client.ts';
import type { MissionView } from '../../contract/mission-view.ts';
import { UNDECIDED_TAG } from '../../domain/mission/decisions.ts';
import { matchMissionEvents } from '../api/invalidation.ts';
import { useActions } from '../components/actions/action-buttons.tsx';
import { listActionsBeforeLoad, listMissionActions } from '../components/actions/mission-actions.ts';
import { Badge } from '../components/labels.tsx';
import { ScreenHeading } from '../components/layout.tsx';
import { MissionFindings } from '../components/mission/mission-findings.tsx';
import { OutcomeBadge } from '../components/mission/outcome-badge.tsx';
import { CostPanel, DetailsPanel, LineagePanel } from '../components/mission/sidebar-panels.tsx';
import { TimelinePanel } from '../components/mission/timeline-panel.tsx';
import { QueryView, WarningNotice } from '../components/notices.tsx';
import { useApiQuery } from '../hooks/use-api-query.ts';
import { useIsOperator } from '../hooks/use-is-operator.ts';
import { formatDateTime, getFirstLine } from '../lib/format.ts';

function StatusNotice({
  mission: { waitingFor, deferredUntil, reason, cause, provisional, ruling },
}: {
  mission: MissionView;
}) {
  if (waitingFor) {
    return (
      <WarningNotice>
        It waits for {waitingFor}
        {deferredUntil && `, until ${formatDateTime(deferredUntil)}`}.
      </WarningNotice>
    );
  }
  if (reason) return <WarningNotice>{cause ? `${cause}: ${reason}` : reason}</WarningNotice>;
  return (
    provisional?.outcome === 'break' && (
      <p className={ruling ? 'notice neutral' : 'notice danger'}>
        <strong>{provisional.reason}</strong>
      </p>
    )
  );
}

function MissionContent({ mission, buttons }: { mission: MissionView; buttons: ReactNode }) {
  return (
    <>
      <ScreenHeading title={getFirstLine(mission.intent)} aside={buttons}>
        <span className="tags">
          <code>{mission.key}</code> <Badge status={mission.status} /> <OutcomeBadge mission={mission} />{' '}
          {mission.landing && <Badge prefix="landing:" status={mission.landing.state} />}
        </span>
      </ScreenHeading>
      <StatusNotice mission={mission} />
      <div className="sidebar-layout">
        <div className="stack">
          <MissionFindings mission={mission} />
        </div>
        <div className="stack">
          <DetailsPanel mission={mission} />
          <LineagePanel mission={mission} />
          <CostPanel mission={mission} />
          <TimelinePanel id={mission.key} offeredAt={mission.offeredAt} />
        </div>
      </div>
    </>
  );
}

export function MissionScreen({ id }: { id: string }) {
  const key = normalizeMissionKey(id).toLowerCase();
  const query = useApiQuery('mission', { id }, matchMissionEvents(key));
  const mission = query.data;
  const isOperator = useIsOperator();
  // Before the mission has loaded, the operator has seen no ruling or replay, so any that exists is a conflict.
  const decisionTag = mission?.decisionTag ?? UNDECIDED_TAG;
  const actionsBeforeLoad = isOperator ? listActionsBeforeLoad({ key, decisionTag }) : [];
  const { buttons, dialog } = useActions({
    actions: mission ? listMissionActions(mission, isOperator) : actionsBeforeLoad,
    subject: mission ? `${key}: ${getFirstLine(mission.intent)}` : key,
    decisionTag,
    mission,
  });
  return (
    <>
      <QueryView query={query}>
        {(loadedMission) => <MissionContent mission={loadedMission} buttons={buttons} />}
      </QueryView>
      {dialog}
    </>
  );
}
