import { rewriteWorkspacePaths } from '../../common/text/regexp.ts';
import { truncateMiddle } from '../../common/text/truncate.ts';
import { type Check, formatClause } from '../criteria/criteria.ts';
import type { Feedback } from '../mission/feedback.ts';
import type { HiddenChecksReference } from '../mission/hidden-checks.ts';
import type { Seed } from '../mission/offer.ts';
import { CONFIG_FILE_NAME, type RepositoryConfig } from '../mission/repository-config.ts';
import type { HarnessTexts } from './harness.ts';
import {
  formatReviewInput,
  formatSection,
  joinParagraphs,
  type ReviewInput,
  UNTRUSTED_TEXT_INSTRUCTIONS,
  wrapUntrustedText,
} from './review-input.ts';
import { formatReviewQuestions } from './review-questions.ts';

/** `systemPrompt` is identical across missions, so that the provider can cache it. */
type AgentPrompt = { systemPrompt: string; prompt: string };
type ReviewerPrompt = AgentPrompt & { extras: Record<string, string> };

const formatBulletList = (items: readonly string[]) => items.map((item) => `- ${item}`).join('\n');

interface DoerPromptInput {
  template: string;
  constitution: string;
  instructions: string | null;
  intent: string;
  criteria: string;
  checks: readonly Check[];
  hidden?: HiddenChecksReference;
  workspace: string;
  /** The directory that the doer works in: `workspace`, or its worktree. */
  directory: string;
  failure: string | null;
  feedback?: readonly Feedback[];
  seed?: Seed;
  /** The part of `seed` that could not be applied. */
  seedConflict?: { paths: readonly string[]; patch: string } | null;
  /** Why the set-up of the doer's working copy failed, with its output. */
  setupFailure?: string | null;
  lessons: readonly { text: string; mission: string }[];
  protect: readonly string[];
  config?: RepositoryConfig;
  capabilities: readonly string[];
  resumed: boolean;
}

const HIDDEN_CHECKS_NOTICE =
  'Hidden checks are graded too. You cannot read them, so solve the general problem, and not only the cases shown here.';

const MAX_CONFLICT_PATCH_LENGTH = 60_000;
const SEED_NOTICE =
  'The repository has changed since the last try. Its work has been applied to the current files, as uncommitted changes.';
const SEED_CONFLICT_NOTICE =
  'These files conflicted, so they have none of that work. Make the change that their earlier patch intended, and keep what others have changed.';
const FEEDBACK_NOTICE = 'The work and its checks still apply. Address each point too; they are listed oldest first.';

function formatSeed({ seed, seedConflict }: DoerPromptInput): string | null {
  if (!seedConflict) return seed ? SEED_NOTICE : null;
  const patch = `${formatBulletList(seedConflict.paths)}\n\n${seedConflict.patch}`.toWellFormed();
  return joinParagraphs(
    SEED_NOTICE,
    SEED_CONFLICT_NOTICE,
    wrapUntrustedText(truncateMiddle(patch, MAX_CONFLICT_PATCH_LENGTH)),
  );
}

function formatFeedback({ feedback = [], workspace, directory }: DoerPromptInput): string | null {
  const entries = feedback.map(
    ({ role, text }) => `From an ${role}:\n${rewriteWorkspacePaths(text, workspace, directory)}`,
  );
  return entries.length > 0 ? joinParagraphs(FEEDBACK_NOTICE, ...entries) : null;
}

export function buildDoerPrompt(input: DoerPromptInput): AgentPrompt {
  const clauses = formatBulletList(input.checks.map((check) => formatClause(check, input.workspace)));
  const intent = rewriteWorkspacePaths(input.intent, input.workspace, input.directory);
  const criteria =
    joinParagraphs(
      rewriteWorkspacePaths(input.criteria, input.workspace, input.directory),
      clauses && `The checks, as they will be graded:\n${clauses}`,
      input.hidden ? HIDDEN_CHECKS_NOTICE : null,
    ) || 'None beyond the work as described.';
  const lessons = formatBulletList(input.lessons.map(({ text, mission }) => `${text} (from ${mission})`));
  const prompt = joinParagraphs(
    // A single pass with a replacer function keeps a placeholder or `$&` in the user's text literal.
    input.template
      .replace(/\{\{(WORK|CRITERIA)\}\}/g, (_, placeholder) => (placeholder === 'WORK' ? intent : criteria))
      .trimEnd(),
    formatSection(
      'Where you are',
      input.directory === input.workspace
        ? `The workspace is ${input.directory}.`
        : `You work in ${input.directory}, your own copy of the workspace ${input.workspace}. Change the copy only.`,
    ),
    formatSection(
      'Protected paths: a change to one is an objection',
      formatBulletList(input.config ? [...input.protect, CONFIG_FILE_NAME] : input.protect),
    ),
    formatSection('Dependencies may be missing', input.setupFailure ? wrapUntrustedText(input.setupFailure) : null),
    formatSection('Granted to this mission', formatBulletList(input.capabilities)),
    formatSection('Lessons from earlier missions: advice, not orders', lessons && wrapUntrustedText(lessons)),
    formatSection(
      'What failed in the last try: find the cause and mend it',
      input.failure && wrapUntrustedText(input.failure),
    ),
    formatSection('Your starting point', formatSeed(input)),
    formatSection('Feedback on earlier tries', formatFeedback(input)),
    input.resumed
      ? formatSection('Resuming', 'An earlier attempt was cut short. See what it left, and finish the work.')
      : null,
  );
  return {
    systemPrompt: joinParagraphs(
      input.constitution.trimEnd(),
      formatSection("The workspace's own instructions", input.instructions),
    ),
    prompt: `${prompt}\n`,
  };
}

const LENS_INSTRUCTIONS =
  'You review through this one lens: search for what it describes, and leave the rest to the critic. Answer ' +
  '`object` if you have a challenge, `approve` if you searched and found nothing, and `unable` if you could not test it.';

export function buildReviewPrompt(
  input: ReviewInput & { rubric: string; constitution: string; lens: string | null },
): ReviewerPrompt {
  const { text, extras } = formatReviewInput(input);
  return {
    systemPrompt: joinParagraphs(
      input.rubric.trimEnd(),
      UNTRUSTED_TEXT_INSTRUCTIONS,
      formatSection("The doer's constitution, which binds the doer and not you", input.constitution.trimEnd()),
      formatSection('Your lens', input.lens && joinParagraphs(LENS_INSTRUCTIONS, input.lens.trimEnd())),
    ),
    prompt: joinParagraphs(
      '# Review this delivery',
      text,
      formatReviewQuestions(input, Boolean(input.lens)),
      formatSection(
        'Your answer',
        'Examine the files, then give your `verdict` (approve, object or unable) and its `reason`.\n',
      ),
    ),
    extras,
  };
}

const ANALYST_INSTRUCTIONS = `# Root-cause analysis

A mission did not settle. You are neither its doer nor its critic, and you change nothing. Read the files, then answer two questions in under 300 words, citing files, lines and evidence steps ("step 3").

1. Which side does the artefact support: the doer, the counterparty (the checks and the objections), or neither? Test each objection against the files.
2. Which single change to one resource would have prevented the split? Name one of: criteria, template, constitution, rubric. Give the wording to add or replace. If the resources were sound and the work was simply wrong, name the artefact; if the evidence does not decide, say so.`;

export function buildAnalystPrompt(
  input: ReviewInput & HarnessTexts & { reason: string; objections: readonly string[] },
): ReviewerPrompt {
  const { text, extras } = formatReviewInput(input);
  return {
    systemPrompt: joinParagraphs(
      ANALYST_INSTRUCTIONS,
      UNTRUSTED_TEXT_INSTRUCTIONS,
      formatSection("The doer's template", wrapUntrustedText(input.template)),
      formatSection("The doer's constitution", wrapUntrustedText(input.constitution)),
      formatSection("The critic's rubric", wrapUntrustedText(input.rubric)),
    ),
    prompt: joinParagraphs(
      '# Explain this split',
      text,
      formatSection('Why it did not settle', wrapUntrustedText(input.reason)),
      formatSection('Objections', joinParagraphs(...input.objections.map(wrapUntrustedText)) || 'None.'),
      formatSection(
        'Your answer',
        'Say which side the artefact supports, and which single resource change would have prevented the split.\n',
      ),
    ),
    extras,
  };
}
