import type { MissionView } from '../../../contract/mission-view.ts';
import { HARNESS_ROLE } from '../../../domain/settlement/review.ts';
import type { EvidenceStepView } from '../../hooks/use-evidence.ts';
import { parseCitedSteps } from '../../lib/citations.ts';
import { formatCount } from '../../lib/format.ts';
import { Badge } from '../labels.tsx';
import { Panel } from '../layout.tsx';
import { StepList } from './evidence-panel.tsx';

type VerdictView = MissionView['review']['verdicts'][number];

function CitedEvidence({ citedNumbers, steps }: { citedNumbers: number[]; steps: EvidenceStepView[] }) {
  const missingNumbers = citedNumbers.filter((citedNumber) => !steps.some((step) => step.n === citedNumber));
  // A single cited step is shown with the previous and the next step as context.
  const contextStepCount = citedNumbers.length === 1 && missingNumbers.length === 0 ? 1 : 0;
  return (
    <section className="scroll-y" aria-label="Cited evidence">
      <StepList
        citedNumbers={citedNumbers}
        steps={steps.filter((step) =>
          citedNumbers.some((citedNumber) => Math.abs(citedNumber - step.n) <= contextStepCount),
        )}
      />
      {missingNumbers.length > 0 && (
        <p className="panel-body muted">The log has no step {missingNumbers.join(', ')}.</p>
      )}
    </section>
  );
}

function VerdictRow({
  verdict: { seat: role, verdict, reason, late, round },
  steps,
}: {
  verdict: VerdictView;
  steps?: EvidenceStepView[];
}) {
  const citedNumbers = verdict === 'object' && role !== HARNESS_ROLE ? parseCitedSteps(reason) : [];
  return (
    <div className="verdict">
      <div className="panel-body">
        <p className="tags">
          <strong>{role}</strong> <Badge status={verdict} /> {late && <Badge status="late" />}
          {round > 1 && <span className="muted">round {round}</span>}
        </p>
        <p className="prose">{reason}</p>
      </div>
      {citedNumbers.length > 0 && steps && <CitedEvidence citedNumbers={citedNumbers} steps={steps} />}
    </div>
  );
}

/** The reviewers' verdicts, objections first (the harness's is the earliest), each beside the evidence that it cites. */
export function VerdictsPanel({ review, steps }: { review: MissionView['review']; steps?: EvidenceStepView[] }) {
  if (review.verdicts.length === 0) return null;
  const sortedVerdicts = review.verdicts.toSorted(
    (left, right) => Number(right.verdict === 'object') - Number(left.verdict === 'object'),
  );
  return (
    <Panel
      title="Review"
      aside={`${formatCount(review.objections, 'objection')}, ${formatCount(review.approvals, 'approval')}`}
    >
      {sortedVerdicts.map((verdict) => (
        <VerdictRow key={`${verdict.seat} ${verdict.round} ${verdict.at}`} verdict={verdict} steps={steps} />
      ))}
    </Panel>
  );
}
