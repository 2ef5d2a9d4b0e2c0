import { setTimeout as sleep } from 'node:timers/promises';
import { getErrorMessage } from '../../common/errors.ts';
import type { Redactor } from '../../common/redaction.ts';
import { stripAnsiColors } from '../../common/text/ansi-colors.ts';
import { truncateMiddle } from '../../common/text/truncate.ts';
import { ZERO_COST } from '../../domain/budget/cost.ts';
import { type Launch, superviseProcess } from '../../process/supervise.ts';
import { isReviewer, type MindJob, type MindRun, type RunEnding } from '../mind.ts';
import { findReviewModelViolation } from '../model-names.ts';
import { createStepLimiter } from './step-limiter.ts';
import type { ParsedRun, StreamListener, StreamParser } from './stream-parser.ts';

const EXIT_GRACE_MS = 2000;
const SHUTDOWN_SIGNAL_WAIT_MS = 500;
// A shell or a sandbox reports a signal as this exit code plus the signal's number.
const SIGNAL_EXIT_CODE_BASE = 128;
const MAX_LINE_BYTES = 16 * 1024 * 1024;
const MAX_TEXT_LENGTH = 16_000;
const MAX_REASON_LENGTH = 2000;
const MAX_NAME_LENGTH = 1000;

/** Everything needed to spawn an agent. `cleanUp` runs after the agent has exited, and must not reject. */
export type LaunchPlan = {
  launch: Launch;
  stdin: string;
  createParser(listener: StreamListener): StreamParser;
  cleanUp?(): Promise<unknown>;
};

export const createUnspawnedRun = (ending: RunEnding): MindRun => ({
  ending,
  cost: ZERO_COST,
  session: null,
  models: [],
  text: '',
  review: null,
  lastDenial: null,
  unspawned: true,
});

/**
 * Waits briefly for `signal` to abort. A service manager signals a host and its children together, so a child can exit
 * before the host has handled its own signal.
 */
export const waitForShutdownSignal = (signal: AbortSignal): Promise<void> =>
  sleep(SHUTDOWN_SIGNAL_WAIT_MS, undefined, { signal }).catch(() => {
    // The abort is the event that this function waits for.
  });

/** Runs one agent process until it exits. All back ends use it, so redaction, limits and stopping are uniform. */
export async function runAgent(
  job: MindJob,
  { model, redact }: { model: string | null; redact: Redactor },
  prepareLaunch: () => LaunchPlan | Promise<LaunchPlan>,
): Promise<MindRun> {
  if (job.signal.aborted) return createUnspawnedRun({ kind: 'stopped' });
  let plan: LaunchPlan;
  try {
    plan = await prepareLaunch();
  } catch (error) {
    return createUnspawnedRun({ kind: 'refused', reason: redact(getErrorMessage(error)) });
  }
  const parsedRun = await superviseAgent(plan, job, redact);
  await plan.cleanUp?.();
  return redactRunResult(validateReview(parsedRun, job, model), redact);
}

async function superviseAgent(plan: LaunchPlan, job: MindJob, redact: Redactor): Promise<ParsedRun> {
  const stopController = new AbortController();
  const stopAgent = () => stopController.abort();
  const evidence = createStepLimiter(redact, job.onStep);
  let exitGraceTimer: NodeJS.Timeout | undefined;
  const parser = plan.createParser({
    onStep: evidence.add,
    onSession: (id) => job.onSession(redact(id).slice(0, MAX_NAME_LENGTH)),
    onUsage: job.onUsage,
    // A result that arrives after the stop signal is ignored.
    onResult: () => {
      if (!stopController.signal.aborted) exitGraceTimer ??= setTimeout(stopAgent, EXIT_GRACE_MS);
    },
    stopAgent,
  });
  job.signal.addEventListener('abort', stopAgent);
  if (job.signal.aborted) stopAgent();
  const exit = await superviseProcess(plan.launch, {
    tag: job.tag,
    stdin: plan.stdin,
    signal: stopController.signal,
    maxLineBytes: MAX_LINE_BYTES,
    onLine: parser.parseLine,
    onOutput: job.onActivity,
  });
  job.signal.removeEventListener('abort', stopAgent);
  clearTimeout(exitGraceTimer);
  if (exit.spawnError !== null) {
    return createUnspawnedRun(job.signal.aborted ? { kind: 'stopped' } : { kind: 'refused', reason: exit.spawnError });
  }
  const hasResult = exitGraceTimer !== undefined;
  const wasSignalled = exit.code === null || exit.code > SIGNAL_EXIT_CODE_BASE;
  if (!hasResult && (wasSignalled || job.isHostDraining?.())) await waitForShutdownSignal(job.signal);
  const parsedRun = parser.finish({ ...exit, wasStoppedAfterResult: hasResult && stopController.signal.aborted });
  evidence.close();
  return job.signal.aborted && !hasResult ? { ...parsedRun, ending: { kind: 'stopped' } } : parsedRun;
}

/** Keeps a verdict only if the reviewer completed on the configured model, and that is not the doer's (invariant 3). */
function validateReview({ requestedModel, ...parsedRun }: ParsedRun, job: MindJob, model: string | null): MindRun {
  const expectedModel = requestedModel ?? model;
  const models = parsedRun.models.length === 0 && expectedModel ? [expectedModel] : parsedRun.models;
  const run = { ...parsedRun, models, review: null };
  if (!isReviewer(job)) return run;
  if (run.ending.kind === 'blocked') {
    const reason = `it lacks ${run.ending.capability}: ${run.ending.reason}`;
    return { ...run, ending: { kind: 'completed' }, review: { verdict: 'unable', reason } };
  }
  if (run.ending.kind !== 'completed') return run;
  const reason = findReviewModelViolation(models, expectedModel, job.doerModels ?? []);
  return reason
    ? { ...run, ending: { kind: 'failed', reason, retryable: false } }
    : { ...run, review: parsedRun.review };
}

function redactRunResult(run: MindRun, redact: Redactor): MindRun {
  const sanitizeText = (text: string, maxLength: number) => truncateMiddle(redact(stripAnsiColors(text)), maxLength);
  const sanitizeName = (text: string) => redact(text).slice(0, MAX_NAME_LENGTH);
  let { ending } = run;
  if ('reason' in ending) ending = { ...ending, reason: sanitizeText(ending.reason, MAX_REASON_LENGTH) };
  if (ending.kind === 'blocked') ending = { ...ending, capability: sanitizeName(ending.capability) };
  return {
    ...run,
    ending,
    session: run.session && sanitizeName(run.session),
    text: sanitizeText(run.text, MAX_TEXT_LENGTH),
    review: run.review && { ...run.review, reason: sanitizeText(run.review.reason, MAX_TEXT_LENGTH) },
    lastDenial: run.lastDenial && sanitizeName(run.lastDenial),
  };
}
