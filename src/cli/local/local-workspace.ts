import { existsSync, realpathSync, statSync } from 'node:fs';
import type { LocalGradingOptions } from '../../commands/repository/local-grading.ts';
import { ServiceError } from '../../common/errors.ts';
import { createRedactor, listEnvironmentSecrets } from '../../common/redaction.ts';
import { resolveUserPath } from '../../config/root-paths.ts';
import { ApiError } from '../../contract/client.ts';
import type { ResponseBody } from '../../contract/schemas.ts';
import type { Check } from '../../domain/criteria/criteria.ts';
import { callAsOperator } from '../command-helpers.ts';
import { openLocalHost } from './local-host.ts';

// What `xmesh check` and `xmesh init` share.

const OFFLINE_WARNING = 'No service could say what is approved, so the `allowed_hosts` of xmesh.toml are not applied.';

export function resolveWorkspaceDirectory(typedPath: string): string {
  const directory = resolveUserPath(typedPath, process.env);
  if (existsSync(directory) && statSync(directory).isDirectory()) return realpathSync(directory);
  throw new ServiceError('invalid', 'bad-workspace', `The workspace ${directory} is not an existing directory.`);
}

/** Returns null if the service is not running, refuses the passcode, or does not have `workspace`. */
export const findTrustStatus = (workspace: string): Promise<ResponseBody<'trust'> | null> =>
  callAsOperator('trust', { query: { workspace } }).catch((error: unknown) => {
    if (error instanceof ApiError || error instanceof ServiceError) return null;
    throw error;
  });

/**
 * Adds the repository's settings to the `requestedChecks`, as an offer would. With no service, the file counts as
 * approved, except for its hosts: those apply only if it has `generatedHash`, so that an agent cannot have added one.
 */
export async function loadLocalOffer(workspace: string, requestedChecks: Check[], generatedHash?: string | null) {
  const [{ applyRepositorySettings, readRepositoryFile }, { selectApprovableSettings }, host, status] =
    await Promise.all([
      import('../../commands/missions/repository-settings.ts'),
      import('../../config/repository/trust-policy.ts'),
      openLocalHost(process.env),
      findTrustStatus(workspace),
    ]);
  const { sandbox } = host;
  const redact = createRedactor(listEnvironmentSecrets(process.env));
  const file = readRepositoryFile({ sandbox, redact }, workspace);
  const withholdsHosts = !status && file.hash !== generatedHash && Boolean(file.settings.allowed_hosts?.length);
  const settings = withholdsHosts ? { ...file.settings, allowed_hosts: [] } : file.settings;
  const approved = status ? (status.approval?.settings ?? {}) : selectApprovableSettings(settings);
  const { checks, config, configured } = applyRepositorySettings({ ...file, settings, approved }, workspace, {
    checks: requestedChecks,
    protect: [],
  });
  return {
    offer: { workspace, checks, config, sandbox, redact, runTimeoutMs: host.settings.runTimeoutMs },
    warnings: [...(configured?.warnings ?? []), ...(withholdsHosts ? [OFFLINE_WARNING] : [])],
  };
}

/** Calls `grade`. On a signal, it must kill its processes and remove its files before this process exits. */
export function gradeInterruptibly<Result>(
  offer: Omit<LocalGradingOptions, 'signal'>,
  grade: (options: LocalGradingOptions) => Promise<Result>,
): Promise<Result> {
  const abortController = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => abortController.abort(signal));
  return grade({ ...offer, signal: abortController.signal }).finally(() => {
    if (abortController.signal.aborted) process.kill(process.pid, abortController.signal.reason);
  });
}
