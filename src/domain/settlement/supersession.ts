import type { Check } from '../criteria/criteria.ts';
import type { EventPayload } from '../events/events.ts';
import { getRequestedTerms, keepsUnapprovedChecks } from '../mission/configured-terms.ts';
import type { Offer } from '../mission/offer.ts';

// Decides which earlier missions the result of a replay may supersede.

type ComparedFieldName = EventPayload<'weakened'>['terms'][number];
type WorkspaceFields = Pick<Offer, 'workspace' | 'isolation' | 'after'>;
export type ComparableOffer = WorkspaceFields &
  Pick<
    Offer,
    | 'intent'
    | 'criteria'
    | 'checks'
    | 'hidden'
    | 'protect'
    | 'configured'
    | 'feedback'
    | 'trigger'
    | 'purpose'
    | 'landingTry'
  >;

/** A line that holds only clauses. They are compared in parsed form. */
const CLAUSE_LINE = /^(?:[-*]\s+)?CHECK:/;

const extractProse = (text: string): string =>
  text
    .split('\n')
    .filter((line) => !CLAUSE_LINE.test(line.trim()))
    .join(' ')
    .replace(/\s+/g, ' ')
    .trim();

const formatFeedbackTexts = ({ feedback = [] }: ComparableOffer): string =>
  JSON.stringify(feedback.map(({ text }) => text));

function getRequiredCount(check: Check): number {
  if (check.kind === 'contains-at-least') return check.count;
  return check.kind === 'contains' ? 1 : 0;
}

type FileCheck = Exclude<Check, { kind: 'run' }>;

/** Whether every file that passes `check` also passes `required`. */
function impliesCheck(check: FileCheck, required: FileCheck): boolean {
  if (check.path !== required.path) return false;
  if (required.kind === 'file') return true;
  if (check.kind === 'file' || check.needle !== required.needle) return false;
  if (required.kind === 'not-contains') return check.kind === 'not-contains';
  return getRequiredCount(check) >= getRequiredCount(required);
}

const listCommands = (checks: Check[]): string[] =>
  checks.flatMap((check) => (check.kind === 'run' ? check.command : []));

/** Element n holds the file checks that are graded after n commands have run. */
function groupFileChecks(checks: Check[]): FileCheck[][] {
  const groups: FileCheck[][] = [[]];
  for (const check of checks) {
    if (check.kind === 'run') groups.push([]);
    else groups.at(-1)?.push(check);
  }
  return groups;
}

/** Checks are graded in order and a command may write files, so each original check must follow the same commands. */
function preservesChecks(original: Check[], replayed: Check[]): boolean {
  const commands = listCommands(replayed);
  const groups = groupFileChecks(replayed);
  return (
    listCommands(original).every((command, index) => commands[index] === command) &&
    groupFileChecks(original).every((group, index) =>
      group.every((required) => groups[index]?.some((check) => impliesCheck(check, required))),
    )
  );
}

/** Hidden checks are graded last, so an added command would run before them. */
const preservesHiddenChecks = ({ hidden, checks }: ComparableOffer, replay: ComparableOffer): boolean =>
  !hidden || (replay.hidden?.blob === hidden.blob && listCommands(replay.checks).length <= listCommands(checks).length);

/** Whether `replay` starts from the files that `parent` left, and so inherits its changes to protected paths. */
export const continuesWorkspace = (parent: WorkspaceFields, replay: WorkspaceFields): boolean =>
  parent.workspace === replay.workspace &&
  parent.isolation === replay.isolation &&
  (replay.after === null || replay.after === parent.after);

export const isOperatorReplay = ({
  trigger,
  purpose,
  landingTry,
}: Pick<Offer, 'trigger' | 'purpose' | 'landingTry'>): boolean =>
  trigger === 'human' && purpose === 'replay' && !landingTry;

/**
 * Prose must be equal apart from whitespace, because an added sentence can countermand the others, as can feedback.
 * An approved entry of `xmesh.toml` need not be kept: `replay` lacks it only if an operator has approved its removal.
 */
export function listWeakenedFields(original: ComparableOffer, replay: ComparableOffer): ComparedFieldName[] {
  const requested = getRequestedTerms(original);
  const requiredGlobs = [...requested.protect, ...(original.configured?.unapproved.protect ?? [])];
  const isKept: Record<ComparedFieldName, boolean> = {
    intent: extractProse(replay.intent) === extractProse(original.intent),
    criteria: extractProse(replay.criteria) === extractProse(original.criteria),
    checks:
      preservesHiddenChecks(original, replay) &&
      (preservesChecks(original.checks, replay.checks) ||
        (preservesChecks(requested.checks, replay.checks) && keepsUnapprovedChecks(original, replay))),
    protect: requiredGlobs.every((glob) => replay.protect.includes(glob)),
    workspace: continuesWorkspace(original, replay),
    feedback: formatFeedbackTexts(replay) === formatFeedbackTexts(original),
  };
  return (Object.keys(isKept) as ComparedFieldName[]).filter((field) => !isKept[field]);
}

/**
 * The `ancestors` (parent first) whose offers `descendant` covers: it is no weaker, and no replay in between left the
 * workspace. An operator's replay may change any term, so whatever covers it also covers its parent.
 */
export function listCoveredAncestors<Ancestor extends { offer: ComparableOffer }>(
  descendant: ComparableOffer,
  ancestors: readonly Ancestor[],
): Ancestor[] {
  const covered: Ancestor[] = [];
  let coveringOffers = [descendant];
  let child = descendant;
  let isChildCovered = true;
  for (const ancestor of ancestors) {
    const { offer } = ancestor;
    if (!continuesWorkspace(offer, child)) coveringOffers = [];
    if (isChildCovered && isOperatorReplay(child)) coveringOffers.push(offer);
    isChildCovered = coveringOffers.some((coveringOffer) => listWeakenedFields(offer, coveringOffer).length === 0);
    if (isChildCovered) covered.push(ancestor);
    child = offer;
  }
  return covered;
}
