import { homedir } from 'node:os';
import { type ConfigFile, readConfigFile } from '../../config/repository/config-file.ts';
import type { ConfigSettings } from '../../config/repository/config-keys.ts';
import { listSettingChanges, listTrustWarnings, resolveSettings } from '../../config/repository/trust-policy.ts';
import { subtractTerms, toWorkspaceTerms } from '../../domain/mission/configured-terms.ts';
import type { Offer, OfferTerms } from '../../domain/mission/offer.ts';
import { CONFIG_FILE_NAME, type RepositoryConfig } from '../../domain/mission/repository-config.ts';
import { findRepository } from '../../git/git-runner.ts';
import type { HostContext } from '../context.ts';

/** A repository's `xmesh.toml` as it is now, and its last approved settings. */
export type RepositorySettings = ConfigFile & { root: string; approved: ConfigSettings };

/** The directory whose `xmesh.toml` applies to `workspace`: its repository's root, or itself if it is in none. */
export const findConfigRoot = (workspace: string): string => findRepository(workspace)?.root ?? workspace;

export function readRepositoryFile({ sandbox, redact }: Pick<HostContext, 'sandbox' | 'redact'>, workspace: string) {
  const root = findConfigRoot(workspace);
  return { root, ...readConfigFile({ root, home: homedir(), hiddenPaths: sandbox.hiddenPaths, redact }) };
}

export function loadRepositorySettings(host: HostContext, workspace: string): RepositorySettings {
  const file = readRepositoryFile(host, workspace);
  return { ...file, approved: host.blotter.activeState.registry.configApprovals.get(file.root)?.settings ?? {} };
}

const toRepositoryConfig = (settings: ConfigSettings): RepositoryConfig => ({
  setup: settings.setup ?? null,
  build: settings.build ?? null,
  checkTimeoutMs: settings.check_timeout ?? null,
  env: settings.env ?? {},
  copy: settings.copy ?? [],
  readPaths: settings.read_paths ?? [],
  allowedHosts: settings.allowed_hosts ?? [],
  ...(settings.test_paths?.length ? { testPaths: settings.test_paths } : {}),
});

/** The fields of an offer in `workspace` whose request has the `requested` terms. `revisions` is the default. */
export function applyRepositorySettings(
  repository: RepositorySettings | null,
  workspace: string,
  requested: OfferTerms,
): Pick<Offer, 'checks' | 'protect' | 'revisions' | 'config' | 'configured'> {
  if (!repository || (repository.hash === null && Object.keys(repository.approved).length === 0)) {
    return { ...requested, revisions: 0 };
  }
  const { root, hash, approved } = repository;
  const settings = resolveSettings(repository.settings, approved);
  const terms = toWorkspaceTerms(settings, root, workspace);
  const added = subtractTerms(terms, requested);
  const unapproved = subtractTerms(terms, toWorkspaceTerms(approved, root, workspace));
  const warnings = [
    ...listTrustWarnings(listSettingChanges(repository.settings, approved)),
    ...terms.ungradedPaths.map(
      (path) => `${CONFIG_FILE_NAME} checks ${path}, which is outside the workspace, so it is protected instead.`,
    ),
  ];
  return {
    checks: [...requested.checks, ...added.checks],
    protect: [...requested.protect, ...added.protect],
    revisions: settings.revisions ?? 0,
    config: toRepositoryConfig(settings),
    configured: { root, hash, added, unapproved, warnings },
  };
}
