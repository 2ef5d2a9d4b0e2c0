import { createBoundedOutputBuffer } from '../../src/commands/command-output/output-buffer.ts';
import { MAX_OUTPUT_BYTES, writeOutputFile } from '../../src/commands/command-output/output-files.ts';
import { truncateToFirstLine } from '../../src/common/text/truncate.ts';
import type { Activity } from '../../src/domain/mission/activity.ts';
import { DOER_ROLE, findSlotAssignment } from '../../src/domain/mission/mission.ts';
import type { CommandObserver } from '../../src/sandbox/command-observer.ts';
import { commitWithRetry, type ExecutionHost } from '../execution/execution-host.ts';

/** A command that ends sooner costs no commit. */
const ACTIVITY_DELAY_MS = 1000;

/**
 * Records `activity` on the doer's slot after `ACTIVITY_DELAY_MS`, and returns a function that clears it. After a
 * crash, the revocation of that slot clears it.
 */
function recordActivity(host: ExecutionHost, key: string, activity: Activity): () => void {
  const mission = host.blotter.activeState.active.get(key);
  const slot = mission && findSlotAssignment(mission, DOER_ROLE);
  let isRunning = true;
  let hasTimerFired = false;

  // Reads `isRunning` inside the transaction, so that a retried commit cannot record a command that has ended.
  const commitActivity = () =>
    commitWithRetry(host, (transaction) => {
      const currentSlot = transaction.getCachedMission(key)?.grants.find(({ id }) => id === slot?.id);
      if (currentSlot?.host !== host.identity.nodeId) return;
      if (isRunning || currentSlot.activity?.since === activity.since)
        transaction.append(key, { kind: 'activity', grant: currentSlot.id, activity: isRunning ? activity : null });
    }).catch((error: unknown) => host.log.warn({ mission: key, error }, "could not record a mission's activity"));

  const timer = setTimeout(() => {
    hasTimerFired = true;
    void commitActivity();
  }, ACTIVITY_DELAY_MS);
  return () => {
    clearTimeout(timer);
    isRunning = false;
    if (hasTimerFired) void commitActivity();
  };
}

/** Reports each command of mission `key` as its activity, streams the command's output, and stores it. */
export const createCommandObserver =
  (host: ExecutionHost, key: string): CommandObserver =>
  ({ phase, command }) => {
    const activity = { phase, command: truncateToFirstLine(host.redact(command)), since: new Date().toISOString() };
    const clearActivity = recordActivity(host, key, activity);
    const buffer = createBoundedOutputBuffer(MAX_OUTPUT_BYTES);
    host.liveOutput.append(key, { activity, line: null });
    return {
      addLine(line) {
        buffer.addLine(line);
        host.liveOutput.append(key, { activity, line });
      },
      async close() {
        clearActivity();
        const { content, isTruncated } = buffer.getContent();
        if (content.length === 0) return null;
        try {
          return { hash: await writeOutputFile(host.outputDirectory, content), byteCount: content.length, isTruncated };
        } catch (error) {
          host.log.warn({ mission: key, error }, "could not store a command's output");
          return null;
        }
      },
    };
  };
