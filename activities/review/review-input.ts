import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { getScratchDirectory } from '../../src/commands/missions/workspace-location.ts';
import { listDeliveredFiles, readEarlierDiffs, readMissionDiff } from '../../src/commands/repository/diffs.ts';
import { isPathWithin } from '../../src/common/paths/containment.ts';
import type { StoredHarness } from '../../src/domain/events/events.ts';
import type { HarnessTexts } from '../../src/domain/harness/harness.ts';
import type { ReviewInput } from '../../src/domain/harness/review-input.ts';
import type { Mission } from '../../src/domain/mission/mission.ts';
import { findHarnessObjection } from '../../src/domain/settlement/review.ts';
import { createReviewCopy } from '../../src/workspace/review-copy.ts';
import type { ExecutionHost } from '../execution/execution-host.ts';

const MAX_EARLIER_TRIES = 10;

export async function loadHarnessTexts(
  { blotter: { queries } }: ExecutionHost,
  harness: StoredHarness,
): Promise<HarnessTexts> {
  const [template, constitution, rubric] = await Promise.all([
    queries.getBlobText(harness.template),
    queries.getBlobText(harness.constitution),
    queries.getBlobText(harness.rubric),
  ]);
  return { template, constitution, rubric };
}

/** A replay also delivers the changes of its earlier tries, so the reviewer's diff includes them. */
async function loadCumulativeDiff({ blotter: { queries } }: ExecutionHost, mission: Mission): Promise<string> {
  const earlier = await readEarlierDiffs(queries, mission, MAX_EARLIER_TRIES);
  const parts = earlier.map(({ key, diff }) => `# Before that, the earlier try ${key} changed:\n${diff}`);
  return [await readMissionDiff(queries, mission), ...parts].join('\n');
}

/** Loads a booked fill from the blotter only, so that any host can review it. */
export async function loadReviewInput(host: ExecutionHost, mission: Mission): Promise<ReviewInput> {
  const { key, offer, booking, accept, ending } = mission;
  const contextDirectories = accept?.host === host.identity.nodeId ? [accept.dir, accept.workspace] : [];
  if (host.workspace && isPathWithin(host.workspace, offer.workspace)) contextDirectories.push(offer.workspace);
  return {
    intent: offer.intent,
    criteria: offer.criteria,
    feedback: offer.feedback,
    workspace: offer.workspace,
    context: contextDirectories.find((directory) => existsSync(directory)) ?? null,
    checks: booking?.checks ?? [],
    proof: booking?.proof ?? null,
    harnessObjection: findHarnessObjection(mission.verdicts),
    files: await listDeliveredFiles(host.blotter.queries, mission),
    diff: await loadCumulativeDiff(host, mission),
    steps: booking?.evidence?.steps ? await host.blotter.queries.listSteps(key) : [],
    summary: ending?.kind === 'completion' ? ending.summary : (ending?.reason ?? ''),
  };
}

/** Calls `callback` with a read-only copy of the snapshot, and removes the copy afterwards. */
export async function withReviewCopy(
  host: ExecutionHost,
  { files }: ReviewInput,
  extraFiles: Record<string, string>,
  callback: (cwd: string) => Promise<void>,
) {
  const cwd = join(getScratchDirectory(host), randomUUID());
  const copy = await createReviewCopy(cwd, files, host.blotter.queries.getBlob, extraFiles);
  try {
    await callback(cwd);
  } finally {
    await copy.remove();
  }
}
