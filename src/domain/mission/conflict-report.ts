// A doer reports that its task and its checks contradict each other with a final line `CONFLICT: <reason>`.

/** Allows Markdown emphasis around the label. A line that is quoted, in a list or indented as code does not match. */
const CONFLICT_LINE = /^ {0,3}(\*{0,2})CONFLICT(?::\1|\1:|:)(.*)$/;
const NO_CONFLICT_REASON = /^(?:none|n\/a)\.?$/i;

export const formatConflictLine = (reason: string): string => `CONFLICT: ${reason.replace(/\s+/g, ' ')}`;

/** Returns the doer's reason if the last line of `report` reports a conflict, else null. */
export function parseConflictLine(report: string): string | null {
  const lastLine = report.trimEnd().split('\n').at(-1) ?? '';
  const [, emphasis, typedReason] = CONFLICT_LINE.exec(lastLine) ?? [];
  if (typedReason === undefined) return null;
  const reason = (emphasis ? typedReason.replace(/\*{1,2}$/, '') : typedReason).trim();
  return NO_CONFLICT_REASON.test(reason) ? null : reason || 'the doer gave no reason';
}
