import {
  CancellationScope,
  condition,
  setCurrentDetails,
  upsertMemo,
  upsertSearchAttributes,
  workflowInfo,
} from '@temporalio/workflow';
import type { AssignedSlot, MissionStage, MissionState } from '../src/domain/mission/mission-state.ts';
import { toSearchAttributeKey, toSearchAttributePairs, toStateAttributes } from './search-attributes.ts';

/** A run's copy of its mission's state. Every activity returns the state, so the stage always comes from the blotter. */
export class MissionTracker {
  private readonly startedSlotIds = new Set<number>();

  constructor(public state: MissionState) {
    setCurrentDetails(state.stage);
  }

  isInStage(...stages: MissionStage[]): boolean {
    return stages.includes(this.state.stage);
  }

  /** Returns at once if the mission is in another stage. */
  async waitDuring(stage: MissionStage): Promise<void> {
    await runUncancellable(() => condition(() => !this.isInStage(stage)));
  }

  /** Calls `runSlot` once for each slot that is assigned during `stage`, concurrently, until the stage ends. */
  async runSlotsDuring(stage: MissionStage, runSlot: (slot: AssignedSlot) => Promise<MissionState>): Promise<void> {
    const listNewSlots = () => this.state.slots.filter(({ id }) => !this.startedSlotIds.has(id));
    while (this.isInStage(stage)) {
      for (const slot of listNewSlots()) {
        this.startedSlotIds.add(slot.id);
        // Not awaited: if the slot's host is lost, its activity never returns, and the scheduler assigns another slot.
        void this.updateFrom(() => runSlot(slot));
      }
      await runUncancellable(() => condition(() => !this.isInStage(stage) || listNewSlots().length > 0));
    }
  }

  /** Runs an activity and adopts the state that it returns, unless a concurrent activity has returned a later one. */
  async updateFrom(runActivity: () => Promise<MissionState>): Promise<void> {
    const next = await runUncancellable(runActivity);
    const previous = this.state;
    // A page does not increment `version`, so the stage orders the states before and after it.
    if (next.version < previous.version || (previous.stage === 'settled' && next.stage !== 'settled')) return;
    this.state = next;
    publishState(previous, next);
  }
}

/** A cancellation request is unsigned, so it must have no effect on the run (invariant 8). */
export const runUncancellable = <Result>(work: () => Promise<Result>): Promise<Result> =>
  CancellationScope.nonCancellable(work);

/** Shows `next` in the Temporal UI. Each upsert is a write to Temporal's visibility store, so only a change causes one. */
function publishState(previous: MissionState, next: MissionState): void {
  const attributes = toStateAttributes(next);
  if (JSON.stringify(attributes) === JSON.stringify(toStateAttributes(previous))) return;
  setCurrentDetails(next.stage);
  // Upserting an unregistered attribute fails the workflow task. A run that was started with them can rely on them.
  const hasSearchAttributes = workflowInfo().typedSearchAttributes.get(toSearchAttributeKey('XmeshStage'));
  if (hasSearchAttributes) upsertSearchAttributes(toSearchAttributePairs(attributes));
  else upsertMemo(attributes);
}
