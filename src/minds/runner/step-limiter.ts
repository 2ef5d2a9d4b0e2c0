import type { Redactor } from '../../common/redaction.ts';
import { stripAnsiColors } from '../../common/text/ansi-colors.ts';
import { truncateMiddle } from '../../common/text/truncate.ts';

const MAX_STEP_LENGTH = 8000;
const MAX_LIVE_STEPS = 2000;
const MAX_LIVE_LENGTH = 1_000_000;
const MAX_TAIL_STEPS = 50;

/** Forwards redacted, truncated steps to `onStep`. Past the limits it keeps only the last steps and marks the gap. */
export function createStepLimiter(redact: Redactor, onStep: (text: string) => void) {
  let stepCount = 0;
  let totalLength = 0;
  let droppedCount = 0;
  const tailSteps: string[] = [];
  return {
    add(text: string): void {
      // Redact before truncating, or part of a secret could remain.
      const step = truncateMiddle(redact(stripAnsiColors(text)), MAX_STEP_LENGTH);
      stepCount += 1;
      totalLength += step.length;
      if (stepCount <= MAX_LIVE_STEPS && totalLength <= MAX_LIVE_LENGTH) {
        onStep(step);
        return;
      }
      tailSteps.push(step);
      if (tailSteps.length > MAX_TAIL_STEPS) {
        tailSteps.shift();
        droppedCount += 1;
      }
    },
    close(): void {
      if (droppedCount > 0) onStep(`[… ${droppedCount} steps cut …]`);
      for (const step of tailSteps) onStep(step);
    },
  };
}
