import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { createRedactor, listEnvironmentSecrets } from '../../../src/common/redaction.ts';
import type { Mind, MindJob } from '../../../src/minds/mind.ts';
import { resolveMinds } from '../../../src/minds/resolve-minds.ts';
import { openSandbox } from '../../../src/sandbox/sandbox.ts';

/** Writes `content` to `path`, creating its parent directories, and returns `path`. */
export function writeFileWithParents(path: string, content: string, mode = 0o644): string {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content, { mode });
  return path;
}

/** Resolves minds as the service does, with `~/.xmesh` as the state directory. */
export async function resolveTestMinds(env, settings = {}, sandboxOptions = {}) {
  const stateDirectory = join(env.HOME, '.xmesh');
  mkdirSync(stateDirectory, { recursive: true });
  return resolveMinds({
    settings: { doer: {}, critic: {}, isCriticEnabled: true, ...settings },
    env,
    sandbox: await openSandbox({ enabled: true, stateTrees: [stateDirectory], env, ...sandboxOptions }),
    redact: createRedactor(listEnvironmentSecrets(env)),
  });
}

/** Runs `job` and returns its result, with the steps, session ids and usage passed to its callbacks. */
export async function runMindJob(mind: Mind, job: Partial<MindJob> & { cwd: string }) {
  const reported = { steps: [], sessions: [], usages: [] };
  const result = await mind.run({
    role: 'doer',
    mission: 'mission-abc123',
    tag: `minds-test-${crypto.randomUUID()}`,
    systemPrompt: 'The standing text.',
    prompt: 'Do the work.',
    retry: false,
    resume: null,
    maxUsd: null,
    capabilities: [],
    signal: new AbortController().signal,
    onStep: (step) => reported.steps.push(step),
    onSession: (sessionId) => reported.sessions.push(sessionId),
    onUsage: (usage) => reported.usages.push(usage),
    onActivity: () => {},
    ...job,
  });
  return { ...result, ...reported };
}
