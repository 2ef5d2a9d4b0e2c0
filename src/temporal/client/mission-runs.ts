import { type Client, isGrpcServiceError, WorkflowNotFoundError, type WorkflowStartOptions } from '@temporalio/client';
import type { mission as missionWorkflow } from '../../../workflows/mission.ts';
import {
  type MissionAttributes,
  toSearchAttributePairs,
  toStateAttributes,
} from '../../../workflows/search-attributes.ts';
import { COMMAND_SIGNALS, refreshSignal } from '../../../workflows/signals.ts';
import type { Blotter } from '../../blotter/blotter.ts';
import { createKeyedMutex } from '../../common/concurrency/keyed-mutex.ts';
import type { ServiceLogger } from '../../common/logger.ts';
import { toMissionState, UNKNOWN_MISSION_STATE } from '../../domain/mission/mission-state.ts';
import type { SignedCommand } from '../../domain/mission/signed-command.ts';
import type { TemporalNames } from './names.ts';

const CALL_TIMEOUT_MS = 10_000;
const MAX_OWNED_RUNS = 200_000;
const MAX_SUMMARY_LENGTH = 120;
// Temporal's SQL visibility stores hold at most 255 characters in a Keyword attribute.
const MAX_KEYWORD_LENGTH = 255;
const SEARCH_ATTRIBUTE_RETRY_MS = 60_000;
const GRPC_INVALID_ARGUMENT = 3;
const PENDING_ACTIVITY_STATE_STARTED = 2;

type StartOptions = WorkflowStartOptions<typeof missionWorkflow>;

/**
 * The missions' workflow runs. Only a run that this process started is sent signals. Any other may be on older code, or
 * blocked on a dead worker, so it is replaced: a run can start from any state on the blotter.
 */
export interface MissionRuns {
  /** Brings the mission's run up to date with the blotter, starting it if necessary. */
  refreshRun(key: string): Promise<void>;
  /** Sends the signal named `action` to the mission's run, starting it if necessary. */
  signalCommand(key: string, action: keyof typeof COMMAND_SIGNALS, command: SignedCommand): Promise<void>;
  /** Makes the next call replace this mission's run, or without `key`, every mission's. */
  markForRestart(key?: string): void;
  /** Returns true if a host has started the slot's activity and is sending its heartbeats. */
  isActivityRunning(key: string, slotId: number): Promise<boolean>;
  /** Yields the key of each mission whose run is open. */
  listOpenRuns(): AsyncGenerator<string>;
}

function isSearchAttributeError(error: unknown): boolean {
  const cause = error instanceof Error ? error.cause : undefined;
  return isGrpcServiceError(cause) && cause.code === GRPC_INVALID_ARGUMENT && /search attribute/i.test(cause.message);
}

export function createMissionRuns(
  client: Client,
  names: TemporalNames,
  { queries }: Blotter,
  log: ServiceLogger,
): MissionRuns {
  const ownedRunKeys = new Set<string>();
  const runExclusively = createKeyedMutex();
  let useMemoUntilMs = 0;

  const withTimeout = <Result>(call: () => Promise<Result>) => client.withDeadline(Date.now() + CALL_TIMEOUT_MS, call);
  const getHandle = (key: string) => client.workflow.getHandle(names.formatWorkflowId(key));
  // Calls for one mission are serialized, so that a signal never arrives before its run's start.
  const callInOrder = (key: string, call: () => Promise<void>) => runExclusively(key, () => withTimeout(call));

  async function loadStartOptions(key: string): Promise<{ options: StartOptions; attributes: MissionAttributes }> {
    const mission = await queries.findMission(key);
    const state = mission ? toMissionState(mission, names.getHostQueue) : UNKNOWN_MISSION_STATE;
    const { intent, workspace, parent } = mission?.offer ?? {};
    // The Temporal UI renders a summary as Markdown, so markup characters are removed.
    const staticSummary = intent?.slice(0, MAX_SUMMARY_LENGTH).replace(/[^\p{L}\p{N},.;-]+/gu, ' ');
    return {
      options: { workflowId: names.formatWorkflowId(key), taskQueue: names.queue, args: [key, state], staticSummary },
      attributes: {
        ...toStateAttributes(state),
        ...(workspace && { XmeshWorkspace: workspace.slice(0, MAX_KEYWORD_LENGTH) }),
        ...(parent && { XmeshParent: parent }),
      },
    };
  }

  /** Tries the search attributes rather than listing them, since a cluster's operator API may be closed to xmesh. */
  async function startWithAttributes(key: string, start: (options: StartOptions) => Promise<unknown>): Promise<void> {
    const { options, attributes } = await loadStartOptions(key);
    if (performance.now() >= useMemoUntilMs) {
      try {
        await start({ ...options, typedSearchAttributes: toSearchAttributePairs(attributes) });
        return;
      } catch (error) {
        if (!isSearchAttributeError(error)) throw error;
        if (useMemoUntilMs === 0)
          log.info({}, "the Temporal namespace lacks xmesh's search attributes; using the memo");
        useMemoUntilMs = performance.now() + SEARCH_ATTRIBUTE_RETRY_MS;
      }
    }
    await start({ ...options, memo: attributes });
  }

  function markAsOwned(key: string): void {
    const [oldestKey] = ownedRunKeys;
    if (oldestKey && ownedRunKeys.size >= MAX_OWNED_RUNS) ownedRunKeys.delete(oldestKey);
    ownedRunKeys.add(key);
  }

  async function refreshOrStartRun(key: string): Promise<void> {
    try {
      if (ownedRunKeys.has(key)) return await getHandle(key).signal(refreshSignal);
    } catch (error) {
      if (!(error instanceof WorkflowNotFoundError)) throw error;
    }
    await startWithAttributes(key, (options) =>
      client.workflow.start('mission', {
        ...options,
        workflowIdConflictPolicy: 'TERMINATE_EXISTING',
        requestEagerStart: true,
      }),
    );
    markAsOwned(key);
  }

  return {
    refreshRun: (key) => callInOrder(key, () => refreshOrStartRun(key)),
    signalCommand: (key, action, command) =>
      callInOrder(key, async () => {
        await startWithAttributes(key, (options) =>
          client.workflow.signalWithStart('mission', {
            ...options,
            workflowIdConflictPolicy: ownedRunKeys.has(key) ? 'USE_EXISTING' : 'TERMINATE_EXISTING',
            signal: COMMAND_SIGNALS[action],
            signalArgs: [command],
          }),
        );
        markAsOwned(key);
      }),
    markForRestart(key) {
      if (key) ownedRunKeys.delete(key);
      else ownedRunKeys.clear();
    },
    async isActivityRunning(key, slotId) {
      const { status, raw } = await withTimeout(() => getHandle(key).describe());
      const activity = raw.pendingActivities?.find(({ activityId }) => activityId === String(slotId));
      return status.name === 'RUNNING' && activity?.state === PENDING_ACTIVITY_STATE_STARTED;
    },
    async *listOpenRuns() {
      const query = `TaskQueue = '${names.queue}' AND WorkflowType = 'mission' AND ExecutionStatus = 'Running'`;
      for await (const { workflowId } of client.workflow.list({ query, pageSize: 200 })) {
        yield names.parseWorkflowId(workflowId);
      }
    },
  };
}
