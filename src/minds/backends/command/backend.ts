import { mkdirSync } from 'node:fs';
import { computeShortHash } from '../../../domain/harness/harness.ts';
import { parseCapabilities } from '../../../domain/mission/capability.ts';
import { createPlainEnvironment } from '../../../sandbox/launch-request.ts';
import type { MindBackend } from '../../backend.ts';
import type { Mind, MindJob } from '../../mind.ts';
import { buildAgentEnvironment, listUsableCapabilities, type MindHost } from '../../mind-host.ts';
import { runAgent } from '../../runner/run-agent.ts';
import { createSettingError } from '../../setting-error.ts';
import { createCommandStreamParser } from './stream-parser.ts';

/** Runs any other agent as the operator's shell `command`. `model` is only a label. */
function createCommandMind(command: string, model: string | null, { env, sandbox, redact }: MindHost): Mind {
  const inheritedEnv = buildAgentEnvironment(env);

  async function planLaunch(job: MindJob) {
    const capabilities = listUsableCapabilities(job, sandbox.hiddenPaths);
    const variables = {
      XMESH_ROLE: job.role,
      XMESH_MISSION: job.mission,
      ...(job.retry || job.resume ? { XMESH_RESUME: job.resume?.session ?? '1' } : {}),
      ...(capabilities.length > 0 ? { XMESH_CAPABILITIES: capabilities.join('\n') } : {}),
      ...(job.context ? { XMESH_CONTEXT: job.context } : {}),
    };
    const { directories } = parseCapabilities(capabilities);
    for (const directory of directories) mkdirSync(directory, { recursive: true });
    const environment = job.environment ?? {
      ...createPlainEnvironment(job.cwd),
      readPaths: job.context ? [job.context] : [],
    };
    const { launch, cleanUp } = await sandbox.prepareLaunch({
      role: 'mind',
      argv: ['/bin/sh', '-c', command],
      environment,
      network: 'host',
      env: { ...inheritedEnv, ...variables },
      variables: environment.variables,
      isReadOnly: job.role !== 'doer',
      writePaths: directories,
    });
    return {
      launch,
      cleanUp,
      stdin: `${job.systemPrompt}\n\n${job.prompt}`,
      createParser: createCommandStreamParser,
    };
  }

  return {
    kind: 'command',
    model,
    // Hashed, because a command line may contain a key.
    identity: `command:${computeShortHash(command.trim())}`,
    run: (job) => runAgent(job, { model, redact }, () => planLaunch(job)),
  };
}

export const commandBackend: MindBackend = {
  name: 'command',
  instructionFile: 'CLAUDE.md',
  templateFile: 'template.claude.md',
  costEstimateMargin: 1,
  isImpliedBy: ({ command }) => Boolean(command),
  configure({ settings: { command, model }, variableSuffix, host }) {
    if (!command?.trim()) {
      throw createSettingError(
        `XMESH_MISSION_MIND${variableSuffix} is command, but XMESH_MISSION_COMMAND${variableSuffix} is not set`,
        'Set it to the shell command that runs your agent.',
      );
    }
    return { model: model ?? null, createMind: (modelLabel) => createCommandMind(command, modelLabel, host) };
  },
  describeIdentityConflict: () => 'XMESH_MISSION_COMMAND and XMESH_MISSION_COMMAND_B are the same command',
};
