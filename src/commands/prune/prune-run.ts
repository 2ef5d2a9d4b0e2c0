import type { PrunedItem } from '../../domain/retention/pruned-item.ts';
import type { RetentionPlan } from '../../domain/retention/retention-plan.ts';
import type { HostContext } from '../context.ts';

export type PruneSettings = { maxAgeMs: number; maxCacheBytes: number; storeDirectory: string };

/** The state that the steps of one clean-up share. */
export interface PruneRun extends PruneSettings {
  host: HostContext;
  plan: RetentionPlan;
  /** Data that was last used before this time has expired. */
  cutoffMs: number;
  /** Reports `item` as removed unless `remove` fails or returns false. A dry run does not call `remove`. */
  removeItem(item: PrunedItem, remove: () => Promise<unknown>): Promise<boolean>;
  /** Runs `step`, and reports its failure as a warning about `subject`. */
  runStep(subject: string, step: () => Promise<unknown>): Promise<void>;
  warnings: string[];
}
