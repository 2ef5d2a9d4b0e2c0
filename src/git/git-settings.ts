import { createSharedQueryRunner, type Repository } from './git-runner.ts';

export type GitConfigEntry = [name: string, value: string];

/**
 * `repositorySettings` come from the repository's own files, which a doer may have written. `trustedSettings` come from
 * the system's and the user's files, or are the standard LFS filter.
 */
export type GitSettings = { trustedSettings: GitConfigEntry[]; repositorySettings: GitConfigEntry[] };

/**
 * For each setting of the LFS filter, the values that `git lfs install` writes. The first replaces the others: `--skip`
 * exists to prevent downloads, which xmesh never starts.
 */
const STANDARD_LFS_VALUES = new Map([
  ['filter.lfs.clean', ['git-lfs clean -- %f']],
  ['filter.lfs.smudge', ['git-lfs smudge -- %f', 'git-lfs smudge --skip -- %f']],
  ['filter.lfs.process', ['git-lfs filter-process', 'git-lfs filter-process --skip']],
  ['filter.lfs.required', ['true']],
]);

/** The settings that apply in `repository`, those of conditional includes too. */
export async function readGitSettings(repository: Repository): Promise<GitSettings> {
  const output = await createSharedQueryRunner(repository)(['config', '--show-scope', '-z', '--list']);
  const trustedSettings: GitConfigEntry[] = [];
  const repositorySettings: GitConfigEntry[] = [];
  for (const [, scope, name = '', value = 'true'] of output.matchAll(/([^\0]+)\0([^\0\n]+)(?:\n([^\0]*))?\0/g)) {
    const lfsValues = STANDARD_LFS_VALUES.get(name);
    if (lfsValues?.includes(value)) trustedSettings.push([name, lfsValues[0] ?? value]);
    else if (scope === 'system' || scope === 'global') trustedSettings.push([name, value]);
    else if (scope === 'local' || scope === 'worktree') repositorySettings.push([name, value]);
  }
  return { trustedSettings, repositorySettings };
}

export const getSettingValue = (settings: GitSettings, settingName: string): string | undefined =>
  [...settings.trustedSettings, ...settings.repositorySettings].findLast(([name]) => name === settingName)?.[1];

export const isSettingEnabled = (settings: GitSettings, settingName: string): boolean =>
  /^(true|yes|on|1)$/i.test(getSettingValue(settings, settingName) ?? '');

export const isSparseCheckout = (settings: GitSettings): boolean => isSettingEnabled(settings, 'core.sparsecheckout');

/** The settings that say how files are stored and checked out. None of them names a program. */
const STORAGE_SETTING =
  /^(core\.(repositoryformatversion|filemode|symlinks|ignorecase|precomposeunicode|autocrlf|eol|excludesfile|attributesfile|sharedrepository|sparsecheckout(cone)?)|extensions\.objectformat)$/;
const TRUSTED_FILTER_SETTING = /^(filter|lfs\.extension)\./;

/** The settings that git needs to convert between files and objects as it does in the user's checkout. */
export const selectStorageSettings = ({ trustedSettings, repositorySettings }: GitSettings): GitConfigEntry[] => [
  ...trustedSettings.filter(([name]) => STORAGE_SETTING.test(name) || TRUSTED_FILTER_SETTING.test(name)),
  ...repositorySettings.filter(([name]) => STORAGE_SETTING.test(name)),
];

const IDENTITY_SETTING = /^user\.(name|email)$/;
/** An allow-list, since any tool may keep a credential under a name of its own. */
const DOER_SETTING =
  /^(core\.(hookspath|whitespace|abbrev)|extensions\.partialclone|remote\..+\.(url|fetch|promisor|partialclonefilter)|branch\..+\.(remote|merge)|submodule\..+\.(url|active)|(diff|merge)\..+)$/;
/** A URL's user name can be a token too. Only an SSH login name, as in `ssh://git@host`, is known not to be one. */
const URL_CREDENTIALS = /(?<=:\/\/)(?<!ssh:\/\/(?=[\w.-]+@))[^/]*@|(?<=:\/\/.*)\?.*/g;

/** The config of a worktree's own git directory. Agents and checks can read it, so it holds no credential. */
export function selectDoerSettings(settings: GitSettings): GitConfigEntry[] {
  const { trustedSettings, repositorySettings } = settings;
  return [
    ['user.name', 'xmesh'],
    ['user.email', 'xmesh@localhost'],
    ...[...trustedSettings, ...repositorySettings].filter(([name, value]) => IDENTITY_SETTING.test(name) && value),
    ...selectStorageSettings(settings),
    // `git fetch --filter <url>` names a remote after its URL.
    ...repositorySettings
      .filter(([name]) => DOER_SETTING.test(name) && !name.includes('://'))
      .map(([name, value]): GitConfigEntry => [name, value.replace(URL_CREDENTIALS, '')]),
    // The doer has no signing key, and its commits are squashed.
    ['commit.gpgsign', 'false'],
    ['tag.gpgsign', 'false'],
    ['maintenance.auto', 'false'],
    ['lfs.skipdownloaderrors', 'true'],
  ];
}
