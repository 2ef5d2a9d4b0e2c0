import { truncateMiddle } from '../../../common/text/truncate.ts';

const MAX_LISTED_FAULTS = 100;
const MAX_FAULT_LENGTH = 400;

export type FaultReporter = (fault: string) => void;

/** Collects the first `MAX_LISTED_FAULTS` faults, and counts the rest. */
export function createFaultCollector() {
  const faults: string[] = [];
  let omittedCount = 0;
  return {
    reportFault(fault: string): void {
      if (faults.length < MAX_LISTED_FAULTS) faults.push(truncateMiddle(fault, MAX_FAULT_LENGTH));
      else omittedCount += 1;
    },
    listFaults: (): string[] => (omittedCount > 0 ? [...faults, `and ${omittedCount} more`] : faults),
  };
}
