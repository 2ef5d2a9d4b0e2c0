import { stripAnsiColors } from '../../common/text/ansi-colors.ts';
import { truncateMiddle } from '../../common/text/truncate.ts';
import { iterateClauses, LINE_BREAK } from '../criteria/clauses.ts';
import type { Mission } from '../mission/mission.ts';
import { findCriticVerdict } from '../settlement/review.ts';

export const MISSION_TRAILER = 'Xmesh-Mission';
const MAX_SUBJECT_LENGTH = 72;
const MAX_SUMMARY_LENGTH = 4000;
/** Control characters, and the invisible ones that reorder text. */
const CONTROL_CHARACTER = /[^\P{Cc}\t]|\p{Bidi_Control}/gu;
/** A trailer such as `Signed-off-by:`, or a line at which git stops reading a message. */
const RESERVED_LINE = /^\s*(\w+(-\w+)+\s*:|---(\s|$)|diff -|Index: |. -+ >8)/;

const splitCleanLines = (text: string): string[] =>
  stripAnsiColors(text)
    .replaceAll('\r\n', '\n')
    .split(LINE_BREAK)
    .map((line) => line.replace(CONTROL_CHARACTER, '').trimEnd());

function removeClause(line: string): string {
  const [clause] = iterateClauses(line);
  return clause ? line.slice(0, clause.index).replace(/[\s`*_([-]+$/, '') : line;
}

function formatSubject({ key, offer }: Mission): string {
  const lines = splitCleanLines(offer.intent).map((line) => removeClause(line).replace(/^\s*#+ /, ''));
  const subject = (lines.find((line) => /[\p{L}\p{N}]/u.test(line)) ?? `Complete ${key}`).replace(/\s+/g, ' ').trim();
  if (subject.length <= MAX_SUBJECT_LENGTH) return subject;
  return `${subject.slice(0, MAX_SUBJECT_LENGTH - 1).replace(/ \S{0,20}$|\p{Surrogate}$/u, '')}…`;
}

const formatSummary = ({ ending }: Mission): string =>
  splitCleanLines(ending?.kind === 'completion' ? truncateMiddle(ending.summary, MAX_SUMMARY_LENGTH) : '')
    .map((line) => (RESERVED_LINE.test(line) ? `> ${line}` : line))
    .join('\n')
    .replace(/\n{3,}/g, '\n\n')
    .trim();

/** The commit message of a mission. `assignedCritic` is named until there is a verdict. An unknown trailer is left out. */
export function formatLandingMessage(mission: Mission, assignedCritic?: string): string {
  const { verdict, reviewer } = findCriticVerdict(mission) ?? {};
  const trailers = [
    [MISSION_TRAILER, mission.key],
    ['Xmesh-Stamp', mission.booking?.stamp ?? mission.accept?.harness.stamp],
    ['Xmesh-Critic', verdict === 'approve' || verdict === 'object' ? reviewer : assignedCritic],
  ].flatMap(([name, value]) => (value ? `${name}: ${splitCleanLines(value).join(' ')}` : []));
  return `${[formatSubject(mission), formatSummary(mission), trailers.join('\n')].filter(Boolean).join('\n\n')}\n`;
}

/** The message of the commit that reverts `commit`, with which `mission` landed. */
export const formatRevertMessage = (mission: Mission, commit: string): string =>
  `Revert "${formatSubject(mission)}"\n\nThis reverts commit ${commit}.\n\nXmesh-Undo: ${mission.key}\n`;
