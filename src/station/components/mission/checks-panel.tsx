import type { GradedCheck } from '../../../domain/criteria/criteria.ts';
import { formatEnvironmentProblem } from '../../../domain/criteria/environment-problem.ts';
import { getCheckTransition } from '../../../domain/proof/check-transition.ts';
import { listComparisonNotes } from '../../../domain/proof/proof-notes.ts';
import { Badge } from '../labels.tsx';
import { Panel } from '../layout.tsx';
import { CheckOutput } from './check-output.tsx';

function formatCheckArguments(check: GradedCheck, workspace: string | null): string {
  if (check.kind === 'run') return check.command;
  // In a preview without a workspace, paths are under the placeholder directory `mission-preview`.
  const prefix = workspace === null ? /^.*?\/mission-preview\//.exec(check.path)?.[0] : `${workspace}/`;
  const path = prefix && check.path.startsWith(prefix) ? check.path.slice(prefix.length) : check.path;
  switch (check.kind) {
    case 'file':
      return path;
    case 'contains':
    case 'not-contains':
      return `${path} “${check.needle}”`;
    case 'contains-at-least':
      return `${path} ${check.count} “${check.needle}”`;
  }
}

/** A preview has no mission, and so no `id`. */
type ChecksProps = { id?: string; checks: GradedCheck[]; workspace: string | null };

function getCheckIcon({ passed }: GradedCheck) {
  if (passed === null) return { tone: 'neutral', symbol: '•', label: 'not graded' };
  return passed ? { tone: 'success', symbol: '✓', label: 'passed' } : { tone: 'danger', symbol: '✕', label: 'failed' };
}

function CheckRow({ id, checks, check, workspace }: { check: GradedCheck } & ChecksProps) {
  const { tone, symbol, label } = getCheckIcon(check);
  const transition = getCheckTransition(check);
  return (
    <li>
      <span className={`status-icon ${tone}`} role="img" aria-label={label}>
        {symbol}
      </span>
      <div>
        <code>
          <b>{check.kind}</b> {formatCheckArguments(check, workspace)}
        </code>
        {transition && <Badge status={transition} />}
        {!check.substantive && <small>not substantive</small>}
        {check.passed === false && <small className="failure-reason">{check.reason}</small>}
        {check.environmentProblem && <small>{formatEnvironmentProblem(check)}</small>}
        {listComparisonNotes(check).map((note) => (
          <small key={note} className="comparison-note">
            {note}
          </small>
        ))}
        {id && <CheckOutput id={id} checkNumber={checks.indexOf(check) + 1} check={check} />}
      </div>
    </li>
  );
}

/** Failed checks come first. */
export const CheckList = ({ id, checks, workspace }: ChecksProps) => (
  <ul className="checks">
    {checks
      .toSorted((left, right) => Number(right.passed === false) - Number(left.passed === false))
      .map((check) => (
        <CheckRow
          key={`${check.kind} ${formatCheckArguments(check, workspace)}`}
          id={id}
          checks={checks}
          check={check}
          workspace={workspace}
        />
      ))}
  </ul>
);

export function ChecksPanel({ id, checks, workspace }: ChecksProps) {
  const isGraded = checks.some(({ passed }) => passed !== null);
  const score = `${checks.filter(({ passed }) => passed).length} of ${checks.length} pass`;
  return (
    <Panel title="Checks" aside={isGraded ? score : 'not graded'}>
      {checks.length > 0 ? (
        <CheckList id={id} checks={checks} workspace={workspace} />
      ) : (
        <p className="panel-body muted">It has no CHECK clause.</p>
      )}
    </Panel>
  );
}
