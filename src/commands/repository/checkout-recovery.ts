import type { RecordEvent } from '../../workspace/file-transaction.ts';
import { type CoordinatorContext, getMissionOrThrow } from '../context.ts';

/** Returns the function that records a finished merge or undo, once for each transaction. */
export const createEventRecorder =
  ({ blotter }: CoordinatorContext): RecordEvent =>
  async ({ key, kind, ...fields }, id) => {
    // A landing is recorded by its queue, which finds the commits by their trailers.
    if (kind === 'land') return;
    const body = { kind, ...fields };
    await blotter.commit(async (transaction) => {
      const naturalKey = `${kind}:${id}`;
      await getMissionOrThrow(transaction, key);
      if (body.files.length > 0 && !(await transaction.findEvent(naturalKey)))
        transaction.append(key, body, naturalKey);
    });
  };

/** Finishes or rolls back each merge, landing and undo that a crash or an error left unfinished. */
export async function recoverCheckouts(coordinator: CoordinatorContext): Promise<void> {
  for (const result of await coordinator.workingCopies.recoverTransactions(createEventRecorder(coordinator))) {
    if ('error' in result) {
      coordinator.log.error({ error: result.error }, 'could not finish an interrupted merge, landing or undo');
      continue;
    }
    const { event, isCommitted, skippedPaths } = result;
    const unfinished = skippedPaths.length > 0 ? ', except for files edited since; run it again' : '';
    const message = `${isCommitted ? 'finished' : 'rolled back'} an interrupted ${event.kind}${unfinished}`;
    coordinator.log.warn({ mission: event.key, skippedPaths }, message);
  }
}
