import type { ResponseBody } from '../../../contract/schemas.ts';
import { matchMissionEvents } from '../../api/invalidation.ts';
import { useApiQuery } from '../../hooks/use-api-query.ts';
import { Badge, MissionLink } from '../labels.tsx';
import { Panel } from '../layout.tsx';
import { QueryView } from '../notices.tsx';

const ADVICE_BY_RESOURCE: Record<ResponseBody<'rootCause'>['implicated']['resource'], string> = {
  artefact: 'The work itself is at fault. A replay tells the next doer what failed.',
  criteria: 'The criteria could not tell good work from bad. Mend them, then replay.',
  environment: 'The environment failed, not the work. Repair it, in xmesh.toml or on the host, then replay.',
  constitution: 'The doer broke a clause of its constitution. If this recurs, sharpen that clause.',
  rubric: 'A reviewer judged differently from a person or another judge. Look at the rubric.',
  unclear: 'The evidence points at no single resource.',
};

function DeepReport({ id }: { id: string }) {
  const { data: mission } = useApiQuery('mission', { id }, matchMissionEvents(id));
  return (
    <div className="panel-body">
      <p className="tags">
        <strong>Deep report</strong> <MissionLink missionKey={id} /> {mission && <Badge status={mission.status} />}
      </p>
      <p className="prose">{mission?.summary ?? mission?.reason}</p>
    </div>
  );
}

export const RootCausePanel = ({ id }: { id: string }) => (
  <Panel title="Implicated resource">
    <QueryView query={useApiQuery('rootCause', { id }, matchMissionEvents(id))}>
      {({ implicated: { resource, evidence }, deep }) => (
        <>
          <div className="panel-body">
            <p>
              <strong className="resource">{resource}.</strong> {ADVICE_BY_RESOURCE[resource]}
            </p>
            <details open={resource === 'unclear'}>
              <summary>Grounds</summary>
              <p className="prose muted">{evidence.join('\n')}</p>
            </details>
          </div>
          {deep && <DeepReport id={deep.key} />}
        </>
      )}
    </QueryView>
  </Panel>
);
