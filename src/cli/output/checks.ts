import { formatClause, type GradedCheck } from '../../domain/criteria/criteria.ts';
import { listCheckDetails } from '../../domain/criteria/environment-problem.ts';
import { appendTransition } from '../../domain/proof/check-transition.ts';
import { listComparisonNotes } from '../../domain/proof/proof-notes.ts';
import { formatHangingIndent } from './terminal.ts';

/** Formats each check with its grade and its comparison with the base. A failed check also has its reason and output. */
export const formatCheckLines = (checks: GradedCheck[], workspace: string): string[] =>
  checks.map((check) => {
    const lines = [appendTransition(formatClause(check, workspace), check), ...listComparisonNotes(check)];
    if (check.passed !== false) return formatHangingIndent(check.passed ? 'pass  ' : '      ', lines.join('\n'));
    return formatHangingIndent('FAIL  ', [...lines, ...listCheckDetails(check)].join('\n'));
  });
