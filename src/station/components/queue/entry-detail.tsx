import { useRef } from 'react';
import type { MissionView } from '../../../contract/mission-view.ts';
import { describeDecisions } from '../../../domain/mission/decisions.ts';
import { matchMissionEvents } from '../../api/invalidation.ts';
import { useApiQuery } from '../../hooks/use-api-query.ts';
import { useIsOperator } from '../../hooks/use-is-operator.ts';
import type { QueueSelection } from '../../hooks/use-queue-selection.ts';
import { formatUsd } from '../../lib/format.ts';
import { getMissionHref, navigateTo } from '../../lib/location.ts';
import { useShortcuts } from '../../lib/shortcuts.ts';
import { ActionButtons, type StationAction } from '../actions/action-buttons.tsx';
import { listCardActions, listResolutionActions, listResolutionActionsBeforeLoad } from '../actions/mission-actions.ts';
import { getTone, MissionLink } from '../labels.tsx';
import { MissionFindings } from '../mission/mission-findings.tsx';
import { QueryView, WarningNotice } from '../notices.tsx';
import type { QueueEntry } from './entries.ts';

const SCROLL_STEP_PX = 300;

type EntryDetailProps = { entry: QueueEntry; selection: QueueSelection };

function listActions(entry: QueueEntry, mission: MissionView | undefined, isOperator: boolean): StationAction[] {
  if (entry.card && isOperator) return listCardActions(entry.card, (mission ?? entry).decisionTag);
  if (mission) return listResolutionActions(mission, isOperator);
  return isOperator ? listResolutionActionsBeforeLoad(entry, entry.isBreak === true) : [];
}

function hasLeftQueue({ entry, selection }: EntryDetailProps, mission: MissionView | undefined): boolean {
  if (entry.card || !mission) return !selection.isListed;
  const { queued, ruling, replay, settlement } = mission;
  return !queued && Boolean(ruling || (replay && settlement && !selection.isListed));
}

function EntryActions({ entry, selection, mission }: EntryDetailProps & { mission?: MissionView }) {
  const isOperator = useIsOperator();
  const hasLeft = hasLeftQueue({ entry, selection }, mission);
  const actions = hasLeft ? [] : listActions(entry, mission, isOperator);
  return (
    <>
      {hasLeft && <WarningNotice>This has left the queue. {mission && describeDecisions(mission)}</WarningNotice>}
      {mission && !hasLeft && actions.length === 0 && <p className="muted">Only an operator can decide this.</p>}
      <ActionButtons
        actions={actions}
        subject={`${entry.key}: ${entry.intent}`}
        decisionTag={(mission ?? entry).decisionTag}
        mission={mission}
        onDone={selection.selectNextUnresolved}
      />
    </>
  );
}

/** The selected entry. Its actions are available before its mission has loaded. */
export function EntryDetail({ entry, selection }: EntryDetailProps) {
  const { key, card } = entry;
  const query = useApiQuery('mission', { id: key }, matchMissionEvents(key));
  const mission = query.data;
  const findingsRef = useRef<HTMLDivElement>(null);
  const scrollFindings = (offsetPx: number) => findingsRef.current?.scrollBy(0, offsetPx);
  useShortcuts(
    {
      o: () => navigateTo(getMissionHref(key)),
      f: () => scrollFindings(SCROLL_STEP_PX),
      b: () => scrollFindings(-SCROLL_STEP_PX),
    },
    ['f', 'b'],
  );
  return (
    <article className="entry-detail" aria-label="Selected mission">
      <header>
        <div>
          <h2>{entry.intent}</h2>
          <p className="tags muted">
            <MissionLink missionKey={key} />
            {mission && <span>offered by {mission.label ?? mission.by}</span>}
            {mission && <span>cost {formatUsd(mission.cost.usd)}</span>}
          </p>
        </div>
        <EntryActions entry={entry} selection={selection} mission={mission} />
      </header>
      <div ref={findingsRef} className="stack">
        <p className={`notice ${getTone(entry.status)}`}>
          <strong>{card ? `The doer asks for ${card.capability}` : entry.reason}</strong>
          {card && <span>{card.reason}</span>}
          {card?.access && <span>A grant allows {card.access}.</span>}
          {card && <code>{card.workspace}</code>}
        </p>
        {mission?.replay && selection.isListed && (
          <WarningNotice>
            <span>
              It is already replayed as <MissionLink missionKey={mission.replay} />.
            </span>
          </WarningNotice>
        )}
        <QueryView query={query}>{(loadedMission) => <MissionFindings mission={loadedMission} />}</QueryView>
      </div>
    </article>
  );
}
