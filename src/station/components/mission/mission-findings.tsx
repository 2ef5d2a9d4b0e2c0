import { listReadableChecks } from '../../../contract/mission-status.ts';
import type { MissionView } from '../../../contract/mission-view.ts';
import { useEvidence } from '../../hooks/use-evidence.ts';
import { Panel } from '../layout.tsx';
import { ActivityPanel } from './activity-panel.tsx';
import { ChecksPanel } from './checks-panel.tsx';
import { DiffPanels } from './diff-panels.tsx';
import { EvidencePanel } from './evidence-panel.tsx';
import { ProofPanel } from './proof-panel.tsx';
import { RootCausePanel } from './root-cause-panel.tsx';
import { VerdictsPanel } from './verdicts-panel.tsx';

/** The panels that an operator needs to rule on a mission, in order of relevance. */
export function MissionFindings({ mission }: { mission: MissionView }) {
  const { key, bookedAt, provisional, summary } = mission;
  const evidenceQuery = useEvidence(key);
  const hasBroken = mission.queued || provisional?.outcome === 'break' || mission.ruling?.verdict === 'dismissed';
  return (
    <>
      {mission.activity && <ActivityPanel id={key} activity={mission.activity} />}
      <VerdictsPanel review={mission.review} steps={evidenceQuery.data} />
      <ProofPanel mission={mission} />
      <div className="two-columns">
        <ChecksPanel id={key} checks={listReadableChecks(mission)} workspace={mission.workspace} />
        {(hasBroken || mission.cause === 'environment') && <RootCausePanel id={key} />}
      </div>
      {bookedAt && <DiffPanels id={key} changedPaths={mission.changed} />}
      {summary && (
        <Panel title="The doer's report">
          <p className="panel-body prose">{summary}</p>
        </Panel>
      )}
      <EvidencePanel query={evidenceQuery} isOpen={!bookedAt} />
      <Panel title="The offer">
        <p className="panel-body prose">{mission.intent}</p>
        {mission.criteria && <pre className="panel-body">{mission.criteria}</pre>}
      </Panel>
    </>
  );
}
