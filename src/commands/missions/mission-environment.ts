import { join } from 'node:path';
import { sha256 } from '../../domain/events/hash-chain.ts';
import type { Mission } from '../../domain/mission/mission.ts';
import { DEFAULT_REPOSITORY_CONFIG } from '../../domain/mission/repository-config.ts';
import type { CommandOptions } from '../../sandbox/run-command.ts';
import type { EnvironmentRequest } from '../../workspace/environment/environment-request.ts';
import type { HostContext } from '../context.ts';
import { getLayersDirectory } from './workspace-location.ts';

type RunOptions = Pick<CommandOptions, 'tag' | 'signal' | 'observer'> & { runTimeoutMs: number };

export const getBuildCachesDirectory = (host: HostContext): string => join(getLayersDirectory(host), 'build-caches');
export const getBuildCacheDirectory = (host: HostContext, workspace: string): string =>
  join(getBuildCachesDirectory(host), sha256(workspace).slice(0, 24));

/** The environment of a tree that holds the work of `mission`. */
export function buildEnvironmentRequest(
  host: HostContext,
  { offer, accept, booking }: Mission,
  { runTimeoutMs, ...options }: RunOptions,
): EnvironmentRequest {
  const config = offer.config ?? DEFAULT_REPOSITORY_CONFIG;
  const { sandbox, redact } = host;
  const buildCacheDirectory = getBuildCacheDirectory(host, offer.workspace);
  return {
    config,
    ...(offer.place !== 'own' && { buildCache: { directory: buildCacheDirectory, isWritable: false } }),
    capabilities: offer.capabilities,
    hasRunChecks: offer.hidden?.hasRunChecks || offer.checks.some(({ kind }) => kind === 'run'),
    isUserTree: false,
    ancestors: [booking?.commit, accept?.base, offer.origin].flatMap((commit) => commit ?? []),
    commandOptions: { ...options, sandbox, redact, timeoutMs: config.checkTimeoutMs ?? runTimeoutMs },
  };
}
