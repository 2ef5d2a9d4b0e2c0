import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { getScratchDirectory } from '../../src/commands/missions/workspace-location.ts';
import { buildDispatchClosedEvent } from '../../src/domain/budget/ledger.ts';
import { getPauseId } from '../../src/domain/events/registry.ts';
import type { Mind } from '../../src/minds/mind.ts';
import { getDispatchClosedNaturalKey } from '../../src/scheduler/slot-revocation.ts';
import { commitWithRetry, type ExecutionHost } from '../execution/execution-host.ts';
import { buildDispatchResult } from './dispatch-result.ts';

const MIN_PROBE_DELAY_MS = 5_000;
const MAX_PROBE_DELAY_MS = 5 * 60_000;
const PROBE_TIMEOUT_MS = 60_000;

/** After a failed login, sends that vendor a minimal prompt with exponential backoff, and unpauses it on success. */
export function startLoginProbes(host: ExecutionHost): { waitUntilIdle(): Promise<unknown> } {
  const probesByKind = new Map<string, Promise<void>>();
  const isPaused = ({ kind }: Mind) =>
    host.blotter.activeState.registry.pauses.get(getPauseId(host.identity.nodeId, kind))?.until === null;

  async function probeUntilLoggedIn(mind: Mind, initialDelayMs: number): Promise<void> {
    let delayMs = initialDelayMs;
    while (isPaused(mind)) {
      await sleep(delayMs, undefined, { signal: host.stopping });
      await runLoginProbe(host, mind);
      delayMs = Math.min(Math.max(delayMs * 2, MIN_PROBE_DELAY_MS), MAX_PROBE_DELAY_MS);
    }
  }

  function probePausedMinds(initialDelayMs: number): void {
    for (const mind of [host.doer, host.critic]) {
      if (!mind || probesByKind.has(mind.kind) || host.stopping.aborted || !isPaused(mind)) continue;
      const probeLoop = probeUntilLoggedIn(mind, initialDelayMs)
        .catch((error: unknown) => {
          if (!host.stopping.aborted) host.log.error({ error, mind: mind.kind }, 'a login probe failed');
        })
        .then(() => {
          probesByKind.delete(mind.kind);
          probePausedMinds(MIN_PROBE_DELAY_MS);
        });
      probesByKind.set(mind.kind, probeLoop);
    }
  }

  // Probe immediately at start-up, because an operator often restarts xmesh after logging in again.
  probePausedMinds(0);
  host.blotter.subscribe(() => probePausedMinds(MIN_PROBE_DELAY_MS));
  return { waitUntilIdle: () => Promise.all(probesByKind.values()) };
}

async function runLoginProbe(host: ExecutionHost, mind: Mind): Promise<void> {
  const agentFields = { host: host.identity.nodeId, engine: host.engine, adapter: mind.kind, model: mind.model };
  const cwd = join(getScratchDirectory(host), 'probe');
  await mkdir(cwd, { recursive: true });
  const { seq } = await commitWithRetry(host, (transaction) =>
    transaction.append(null, { kind: 'dispatch-opened', seat: 'probe', role: 'probe', round: null, ...agentFields }),
  );
  const ignoreEvent = () => {};
  // Node 20 can garbage-collect an `AbortSignal.timeout` that only `AbortSignal.any` references.
  const timeout = new AbortController();
  const timer = setTimeout(() => timeout.abort(), PROBE_TIMEOUT_MS).unref();
  const run = await mind.run({
    role: 'probe',
    mission: 'probe',
    tag: `${host.processTag}${seq}`,
    cwd,
    systemPrompt: 'This is a check of the login.',
    prompt: 'Reply with the one word: ready',
    retry: false,
    resume: null,
    maxUsd: null,
    capabilities: [],
    signal: AbortSignal.any([host.stopping, timeout.signal]),
    onStep: ignoreEvent,
    onSession: ignoreEvent,
    onUsage: ignoreEvent,
    onActivity: ignoreEvent,
  });
  clearTimeout(timer);
  await commitWithRetry(host, (transaction) => {
    if (!transaction.registry.openProbes.some(({ id }) => id === seq)) return;
    transaction.append(
      null,
      buildDispatchClosedEvent(
        null,
        seq,
        buildDispatchResult(run, null, { runningMs: 0, reportedMicroUsd: 0, stepCount: 0, resumedSession: null }),
      ),
      getDispatchClosedNaturalKey(seq),
    );
    if (run.ending.kind === 'completed')
      transaction.append(null, { kind: 'unpause', host: agentFields.host, vendor: mind.kind });
  });
}
