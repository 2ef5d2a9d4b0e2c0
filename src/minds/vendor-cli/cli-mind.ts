import { accessSync, constants, mkdirSync, mkdtempSync, realpathSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { validate as isUuid } from 'uuid';
import { type CleanupStack, createCleanupStack } from '../../common/cleanup-stack.ts';
import { removeNestedPaths } from '../../common/paths/hierarchy.ts';
import { createRedactor, isSecretVariable } from '../../common/redaction.ts';
import { computeShortHash } from '../../domain/harness/harness.ts';
import { exposesAnyDirectory, type Permissions, parseCapabilities } from '../../domain/mission/capability.ts';
import { resolveFutureRealPath, tryRealPath } from '../../filesystem/real-paths.ts';
import { createPlainEnvironment } from '../../sandbox/launch-request.ts';
import { readWorkspaceSettings } from '../claude-settings.ts';
import type { Mind, MindJob, MindKind } from '../mind.ts';
import { listUsableCapabilities, type MindHost } from '../mind-host.ts';
import { normalizeModelName } from '../model-names.ts';
import { createUnspawnedRun, type LaunchPlan, runAgent } from '../runner/run-agent.ts';
import { prepareHostCli, prepareNestedCli } from './cli-sandbox.ts';
import { createHostDenialTracker } from './host-denials.ts';
import { recordMountPlaceholders, removeMountPlaceholders } from './mount-placeholders.ts';
import type { VendorCli } from './vendor-cli.ts';

interface CliMindOptions {
  kind: MindKind;
  cli: VendorCli;
  model: string | null;
  host: MindHost;
  credentialFiles: readonly string[];
}

export function createCliMind({ kind, cli, model, host, credentialFiles }: CliMindOptions): Mind {
  const { sandbox } = host;
  const secretVariables = Object.keys(cli.env).filter(
    (name) => isSecretVariable(name) || cli.keyVariables.includes(name),
  );
  // The service's redactor does not know the keys in the user's CLI configuration.
  const redactCliSecrets = createRedactor(secretVariables.flatMap((name) => cli.env[name] ?? []));
  const redactAllSecrets = (text: string) => host.redact(redactCliSecrets(text));
  const listHiddenPaths = () => [...sandbox.hiddenPaths, ...credentialFiles].map(resolveFutureRealPath);

  function preparePermissions(job: MindJob): Permissions {
    const permissions = parseCapabilities(listUsableCapabilities(job, listHiddenPaths()));
    for (const tool of permissions.tools.filter((name) => !cli.grantableTools.includes(name))) {
      job.onStep(`[the grant of tool:${tool} has no effect: ${kind} can be granted ${cli.grantableTools.join(', ')}]`);
    }
    for (const directory of permissions.directories) mkdirSync(directory, { recursive: true });
    return {
      ...permissions,
      hosts: [...(job.environment?.allowedHosts ?? []), ...permissions.hosts],
      tools: permissions.tools.filter((name) => cli.grantableTools.includes(name)),
    };
  }

  function loadWorkspaceSettings({ workspace, cwd, context, onStep }: MindJob) {
    const settings = readWorkspaceSettings(host.env, workspace ?? cwd, context ? [cwd, context] : [cwd]);
    for (const file of settings.invalidFiles) onStep(`[${file} cannot be parsed, so its deny rules have no effect]`);
    return settings;
  }

  async function prepareLaunch(job: MindJob, addCleanup: CleanupStack['add']): Promise<LaunchPlan> {
    // Inside a sandbox, a CLI that cannot be executed would look like one that ran and failed.
    accessSync(cli.path, constants.X_OK);
    const { cwd, context } = job;
    const canWrite = job.role === 'doer';
    const environment = job.environment ?? { ...createPlainEnvironment(cwd), readPaths: context ? [context] : [] };
    const permissions = preparePermissions(job);
    const workspaceSettings = loadWorkspaceSettings(job);
    const scratchDirectory = realpathSync(mkdtempSync(join(tmpdir(), 'xmesh-')));
    addCleanup(() => rm(scratchDirectory, { recursive: true, force: true }));
    const manifestPath = join(sandbox.stateTrees[0] ?? scratchDirectory, 'litter', computeShortHash(job.mission + cwd));
    removeMountPlaceholders(manifestPath);
    if (canWrite) recordMountPlaceholders(cwd, [environment.directory, ...permissions.directories], manifestPath);
    addCleanup(() => removeMountPlaceholders(manifestPath));

    const { onDeniedHost, wrapParser } = createHostDenialTracker();
    const common = { canWrite, permissions, scratchDirectory };
    // Sandboxes hide a path by mounting over it, so they accept only existing paths that are not nested.
    const hiddenPaths = [...listHiddenPaths(), ...workspaceSettings.listDeniedPaths()].flatMap(
      (path) => tryRealPath(path) ?? [],
    );
    const request = { ...common, host, cli, cwd, environment, hiddenPaths, onDeniedHost, addCleanup };
    // A missing sandbox rejects the launch.
    const isNested = sandbox.hasNamespaces || sandbox.state === 'missing';
    const { launch, ...access } = isNested ? await prepareNestedCli(request) : prepareHostCli(request);
    const { args, variables, stdin, createParser } = cli.planInvocation(job, model, {
      ...common,
      ...access,
      hiddenPaths: removeNestedPaths(access.hiddenPaths),
      secretVariables,
      workspaceSettings,
    });
    return {
      launch: { ...launch, argv: [...launch.argv, ...args], env: { ...launch.env, ...variables } },
      stdin,
      createParser: wrapParser(createParser),
    };
  }

  return {
    kind,
    model,
    identity: model ? `model:${normalizeModelName(model)}` : `${kind}:default`,
    async run(job) {
      if (job.resume && !isUuid(job.resume.session)) return createUnspawnedRun({ kind: 'resume-rejected' });
      const cleanups = createCleanupStack();
      const run = await runAgent(job, { model, redact: redactAllSecrets }, () => prepareLaunch(job, cleanups.add));
      await Promise.allSettled([cleanups.close()]);
      // A capability that can never be granted must not open an approval card.
      return run.lastDenial && exposesAnyDirectory(run.lastDenial, listHiddenPaths())
        ? { ...run, lastDenial: null }
        : run;
    },
  };
}
