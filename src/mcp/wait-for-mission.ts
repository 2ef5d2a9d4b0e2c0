import { setTimeout as sleep } from 'node:timers/promises';
import { ApiError } from '../contract/client.ts';
import { isServiceUnavailable } from '../contract/connection.ts';
import { formatMissionStatus, isMissionFinished } from '../contract/mission-status.ts';
import type { MissionView } from '../contract/mission-view.ts';
import type { ToolContext } from './define-tool.ts';

// Clients time out a call at 60 seconds, and an agent whose call failed would repeat its offer.
export const MAX_WAIT_S = 45;
const TIMEOUT_GRACE_S = 3;
const PROGRESS_INTERVAL_S = 3;
const RETRY_DELAY_MS = 500;

/** Returns the mission when it is finished, or its latest state at the timeout. Retries while the service restarts. */
export async function waitForMission(key: string, requestedWaitS: number, context: ToolContext): Promise<MissionView> {
  const waitS = Math.min(requestedWaitS, MAX_WAIT_S);
  const startedMs = performance.now();
  const getElapsedS = () => (performance.now() - startedMs) / 1000;
  const timeoutS = Math.ceil(waitS + TIMEOUT_GRACE_S);
  const timeoutSignal = AbortSignal.timeout(timeoutS * 1000);
  let latestMission: MissionView | undefined;
  let unavailableError: unknown;

  async function pollMission(): Promise<MissionView> {
    const api = await context.openSession(timeoutSignal);
    const wait = latestMission && Math.max(0, Math.min(PROGRESS_INTERVAL_S, waitS - getElapsedS()));
    return api.call('mission', { id: key, query: { wait }, signal: timeoutSignal });
  }

  do {
    try {
      latestMission = await pollMission();
      unavailableError = undefined;
      if (isMissionFinished(latestMission) || waitS === 0) break;
      await context.reportProgress({
        progress: getElapsedS(),
        total: waitS,
        message: formatMissionStatus(latestMission),
      });
    } catch (error) {
      if (timeoutSignal.aborted) break;
      if (!isServiceUnavailable(error)) throw error;
      unavailableError = error;
      await sleep(RETRY_DELAY_MS);
    }
  } while (getElapsedS() < waitS && !context.signal.aborted);
  if (latestMission && !unavailableError) return latestMission;
  throw (
    unavailableError ??
    new ApiError(0, {
      code: 'slow',
      message: `xmesh did not respond within ${timeoutS} seconds.`,
      hint: 'Repeat the call.',
    })
  );
}
