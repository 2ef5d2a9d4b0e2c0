import { setTimeout as sleep } from 'node:timers/promises';
import { type ApiCaller, isServiceUnavailable } from '../contract/connection.ts';
import { formatMissionStatus, isMissionFinished } from '../contract/mission-status.ts';
import type { MissionView } from '../contract/mission-view.ts';
import type { ResponseBody } from '../contract/schemas.ts';
import { hasFailedOnDelivery } from '../domain/criteria/environment-problem.ts';
import { connectAsOperator } from './command-helpers.ts';
import { collapseWhitespace, printDiagnostic, truncateText } from './output/terminal.ts';

const POLL_INTERVAL_S = 0.5;
const OUTAGE_TIMEOUT_MS = 120_000;
const REVISION_TIMEOUT_MS = 5000;
const REVISION_POLL_INTERVAL_MS = 50;
const MAX_STEP_WIDTH = 160;

export type EvidenceStepView = ResponseBody<'evidence'>['steps'][number];
export type OutputSegment = ResponseBody<'liveOutput'>['segments'][number];

interface FollowOptions {
  onStep(step: EvidenceStepView): void;
  /** Called with the new output of a set-up, a build or a check. */
  onOutput?(segment: OutputSegment): void;
  /** Called with the formatted status, each time that it changes. */
  onStatus?(status: string): void;
  /** When to stop following, in epoch milliseconds. By default there is no deadline. */
  deadlineMs?: number;
}

/**
 * Creates a client that retries while the service is unavailable, until `deadlineMs` or for OUTAGE_TIMEOUT_MS.
 * It locates the service again before each retry, since a restart may change the port.
 */
export function createRetryingClient(initialApi: ApiCaller, deadlineMs = Infinity): ApiCaller {
  let api: ApiCaller | undefined = initialApi;
  return {
    async call(name, options) {
      const retryDeadlineMs = Math.min(deadlineMs, Date.now() + OUTAGE_TIMEOUT_MS);
      for (let retryCount = 0; ; retryCount++) {
        try {
          api ??= await connectAsOperator();
          return await api.call(name, options);
        } catch (error) {
          if (!isServiceUnavailable(error) || Date.now() > retryDeadlineMs) throw error;
          if (retryCount === 0) printDiagnostic('The service has stopped. Waiting for it to start again.');
          api = undefined;
          await sleep(POLL_INTERVAL_S * 1000);
        }
      }
    },
  };
}

const getStartMs = (entry: EvidenceStepView | OutputSegment): number =>
  Date.parse('at' in entry ? entry.at : entry.since);

/** Reports each evidence step and each line of output once, until the mission is finished or `deadlineMs` has passed. */
export async function followMission(api: ApiCaller, id: string, options: FollowOptions): Promise<MissionView> {
  const { onStep, onOutput, onStatus, deadlineMs = Infinity } = options;
  let lastStepNumber = 0;
  let outputCursor: string | undefined;
  let previousStatus = '';
  for (let waitS = 0; ; waitS = POLL_INTERVAL_S) {
    const mission = await api.call('mission', { id, query: { wait: waitS } });
    // Read before the steps, so that the doer's last step is reported before the first check.
    const output = onOutput && (await api.call('liveOutput', { id, query: { cursor: outputCursor } }));
    const { steps } = await api.call('evidence', { id, query: { after: lastStepNumber } });
    const entries = [...steps, ...(output?.segments ?? [])];
    if (entries.length > steps.length) entries.sort((left, right) => getStartMs(left) - getStartMs(right));
    for (const entry of entries) {
      if ('at' in entry) onStep(entry);
      else onOutput?.(entry);
    }
    outputCursor = output?.cursor ?? undefined;
    lastStepNumber = steps.at(-1)?.n ?? lastStepNumber;
    const status = formatMissionStatus(mission);
    if (status !== previousStatus) onStatus?.(status);
    previousStatus = status;
    if (isMissionFinished(mission) || Date.now() >= deadlineMs) return mission;
  }
}

/** Returns the key of the mission's automatic revision, if any. The coordinator offers it shortly after the review. */
async function waitForRevision(api: ApiCaller, mission: MissionView): Promise<string | null> {
  if (mission.revisions === 0 || mission.provisional?.outcome !== 'break' || mission.changed.length === 0) return null;
  if (mission.replay) return mission.replay;
  if (mission.review.objections === 0 && !mission.checks.some(hasFailedOnDelivery)) return null;
  const deadlineMs = Date.now() + REVISION_TIMEOUT_MS;
  while (Date.now() < deadlineMs) {
    const { replay } = await api.call('mission', { id: mission.key });
    if (replay) return replay;
    await sleep(REVISION_POLL_INTERVAL_MS);
  }
  return null;
}

/** Prints the progress of a mission and its revisions to standard error, and returns the last of them. */
export async function watchMission(api: ApiCaller, key: string, timeoutS = Infinity): Promise<MissionView> {
  const startedMs = Date.now();
  const deadlineMs = startedMs + timeoutS * 1000;
  const retryingClient = createRetryingClient(api, deadlineMs);

  function printProgress(text: string): void {
    const elapsedS = Math.round((Date.now() - startedMs) / 1000);
    printDiagnostic(`${String(elapsedS).padStart(4)}s  ${text}`);
  }

  let currentKey = key;
  while (true) {
    const mission = await followMission(retryingClient, currentKey, {
      deadlineMs,
      onStep: (step) =>
        printProgress(`  step ${step.n}: ${truncateText(collapseWhitespace(step.text), MAX_STEP_WIDTH)}`),
      onStatus: (status) => printProgress(`${currentKey} ${collapseWhitespace(status)}`),
    });
    const revisionKey = isMissionFinished(mission) && (await waitForRevision(retryingClient, mission));
    if (!revisionKey) return mission;
    currentKey = revisionKey;
  }
}
