import { appendFileSync, existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { delimiter, isAbsolute, join } from 'node:path';
import { isPathWithin } from '../common/paths/containment.ts';
import { isSecretVariable } from '../common/redaction.ts';
import { tryFileOperation } from '../filesystem/file-operations.ts';

export const splitWords = (text: string): string[] => text.trim().split(/\s+/);

const HOME_KEY_PATHS = splitWords(`
  .claude/.credentials.json .claude.json .codex/auth.json .ssh .gnupg .aws .azure .kube .oci .config/gcloud .config/gh
  .config/doctl .config/temporalio .docker/config.json .netrc .git-credentials .pgpass .vault-token
  .config/git/credentials .local/share/keyrings .local/share/kwalletd .password-store .terraform.d/credentials.tfrc.json`);

/** The private files of these directories, which a dotfile manager may have replaced with links. */
const LINKED_KEY_DIRECTORIES = splitWords('.ssh .aws');
const PUBLIC_FILE_NAME = /^(config|known_hosts|authorized_keys|allowed_signers|rc$)|\.(pub|conf)$/;

// Registry tokens. The package manager of a doer or a set-up needs these files; a check, which has no network, does not.
const HOME_TOKEN_PATHS = splitWords('.npmrc .pypirc .cargo/credentials .cargo/credentials.toml .gem/credentials');
const SYSTEM_KEYS = splitWords('/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh /etc/ssl/private');

const KEY_FILE_VARIABLES = splitWords(`
  AWS_SHARED_CREDENTIALS_FILE AWS_WEB_IDENTITY_TOKEN_FILE GOOGLE_APPLICATION_CREDENTIALS CLOUDSDK_CONFIG AZURE_CONFIG_DIR
  KUBECONFIG PGPASSFILE PGSSLKEY TEMPORAL_TLS_CLIENT_KEY_PATH TEMPORAL_CONFIG_FILE GNUPGHOME GH_CONFIG_DIR NETRC`);

const HOME_REGISTRY_CONFIG_PATHS = splitWords(`
  .npmrc .yarnrc .yarnrc.yml .config/pnpm .config/pip .pip .config/uv .m2/settings.xml .bundle/config .gemrc`);
const CERTIFICATE_VARIABLES = splitWords(`
  NODE_EXTRA_CA_CERTS SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE GIT_SSL_CAINFO`);
const REGISTRY_VARIABLE =
  /^(npm_config_(.*registry|cafile|nodedir)$|(pnpm_config|yarn|corepack|pip|uv|cargo_(http|net|registries))_|go(proxy|private|sumdb|nosumdb|noproxy|insecure)$)/i;
const PROXY_VARIABLE = /^(https?|all|no)_proxy$/i;

export const TOOLCHAIN_PATH_VARIABLES = splitWords(`
  JAVA_HOME GOROOT RUSTUP_HOME PYENV_ROOT RBENV_ROOT NVM_DIR VOLTA_HOME ASDF_DIR ASDF_DATA_DIR COREPACK_HOME VIRTUAL_ENV
  CONDA_PREFIX GEM_HOME DOTNET_ROOT PLAYWRIGHT_BROWSERS_PATH DEVELOPER_DIR PYTHONPATH NODE_PATH LD_LIBRARY_PATH`);

const BASIC_VARIABLES = splitWords(`
  PATH LANG LC_ALL LC_CTYPE TZ USER LOGNAME GOFLAGS GOTOOLCHAIN CGO_ENABLED PYENV_VERSION RUSTUP_TOOLCHAIN`);

/** The variables that `listPackageCaches` reads. */
const CACHE_VARIABLES = splitWords(`
  XDG_CACHE_HOME XDG_DATA_HOME npm_config_cache PNPM_HOME PIP_CACHE_DIR UV_CACHE_DIR GOPATH GOMODCACHE GOCACHE CARGO_HOME`);

export const getPathsFromVariables = (env: NodeJS.ProcessEnv, names: readonly string[]): string[] =>
  names.flatMap((name) => env[name]?.split(delimiter) ?? []).filter((path) => isAbsolute(path));

export const getSearchPath = (env: NodeJS.ProcessEnv): string[] => getPathsFromVariables(env, ['PATH']);

/** Hiding `directory` does not hide the targets of the links in it. */
const listLinkedKeys = (directory: string): string[] =>
  (tryFileOperation(() => readdirSync(directory, { withFileTypes: true })) ?? [])
    .filter((entry) => entry.isSymbolicLink() && !PUBLIC_FILE_NAME.test(entry.name))
    .map(({ name }) => join(directory, name))
    .filter((path) => tryFileOperation(() => statSync(path))?.isFile());

/** Both agents' login files, and the user's SSH and cloud keys. */
export const listKeyPaths = (home: string, env: NodeJS.ProcessEnv): string[] => [
  ...HOME_KEY_PATHS.map((path) => join(home, path)),
  ...LINKED_KEY_DIRECTORIES.flatMap((directory) => listLinkedKeys(join(home, directory))),
  ...getPathsFromVariables(env, ['DOCKER_CONFIG']).map((directory) => join(directory, 'config.json')),
  ...getPathsFromVariables(env, ['CLAUDE_CONFIG_DIR']).flatMap((directory) => [
    join(directory, '.credentials.json'),
    join(directory, '.claude.json'),
  ]),
  ...getPathsFromVariables(env, ['CODEX_HOME']).map((directory) => join(directory, 'auth.json')),
  ...getPathsFromVariables(env, KEY_FILE_VARIABLES).filter((path) => !isPathWithin('/dev', path)),
];

const getBackupListPath = (stateTree: string): string => join(stateTree, 'copies');

/**
 * Registers `backupPaths` so that every later launch hides them: a backup holds the same secrets as the state trees
 * (invariant 8).
 */
export function registerHiddenBackups(stateTree: string, backupPaths: readonly string[]): void {
  appendFileSync(getBackupListPath(stateTree), backupPaths.map((backupPath) => `${backupPath}\0`).join(''), {
    flush: true,
  });
}

export function listStateTreesAndBackups(stateTrees: readonly string[]): string[] {
  const listFiles = stateTrees.map(getBackupListPath).filter((file) => existsSync(file));
  return [...stateTrees, ...listFiles.flatMap((file) => readFileSync(file, 'utf8').split('\0').slice(0, -1))];
}

/** The paths that are hidden from `role` in addition to those hidden from every agent. */
export function listTokenPaths(role: 'setup' | 'check', home: string, env: NodeJS.ProcessEnv): string[] {
  if (role === 'setup') return SYSTEM_KEYS;
  const cargoTokens = getPathsFromVariables(env, ['CARGO_HOME']).flatMap((directory) => [
    join(directory, 'credentials'),
    join(directory, 'credentials.toml'),
  ]);
  return [...HOME_TOKEN_PATHS.map((path) => join(home, path)), ...cargoTokens, ...SYSTEM_KEYS];
}

/** The files that tell a package manager which registry to use, and which certificates to trust. */
export const listRegistryConfigPaths = (home: string, env: NodeJS.ProcessEnv): string[] => [
  ...HOME_REGISTRY_CONFIG_PATHS.map((path) => join(home, path)),
  ...getPathsFromVariables(env, CERTIFICATE_VARIABLES),
];

const filterVariables = (env: NodeJS.ProcessEnv, isIncluded: (name: string) => boolean): NodeJS.ProcessEnv =>
  Object.fromEntries(Object.entries(env).filter(([name]) => isIncluded(name)));

const ALLOWED_VARIABLES = new Set([...BASIC_VARIABLES, ...TOOLCHAIN_PATH_VARIABLES]);

/**
 * The environment of a set-up or a check is built from an allowlist, so that a secret is excluded whatever its name.
 * `hasPrivateCaches` says whether the user's cache directories are copy-on-write.
 */
export function buildCommandEnvironment(
  role: 'setup' | 'check',
  env: NodeJS.ProcessEnv,
  hasPrivateCaches: boolean,
): NodeJS.ProcessEnv {
  const isRegistrySetting = (name: string) =>
    CERTIFICATE_VARIABLES.includes(name) ||
    PROXY_VARIABLE.test(name) ||
    (REGISTRY_VARIABLE.test(name) && !isSecretVariable(name));
  const isIncluded = (name: string) =>
    CACHE_VARIABLES.includes(name)
      ? hasPrivateCaches || ['GOMODCACHE', 'CARGO_HOME'].includes(name)
      : ALLOWED_VARIABLES.has(name) || (role === 'setup' && isRegistrySetting(name));
  return { ...filterVariables(env, isIncluded), CI: 'true', npm_config_update_notifier: 'false' };
}

/** Replaces the proxy variables of `env`, so that every host but the loopback interface is reached through `proxyUrl`. */
export function applyProxyVariables(env: NodeJS.ProcessEnv, proxyUrl: string): NodeJS.ProcessEnv {
  const variables = { HTTP_PROXY: proxyUrl, HTTPS_PROXY: proxyUrl, NO_PROXY: 'localhost,127.0.0.1,::1' };
  return {
    ...filterVariables(env, (name) => !PROXY_VARIABLE.test(name)),
    ...variables,
    ...Object.fromEntries(Object.entries(variables).map(([name, value]) => [name.toLowerCase(), value])),
    // Yarn 2 and later, and npm if its own configuration names a proxy, ignore the standard variables.
    YARN_HTTP_PROXY: proxyUrl,
    YARN_HTTPS_PROXY: proxyUrl,
    npm_config_proxy: proxyUrl,
    npm_config_https_proxy: proxyUrl,
  };
}

const isDeploymentSecret = (name: string): boolean =>
  /^(PG[A-Z_]+$|TEMPORAL_|DATABASE_URL$)/.test(name) || (name.startsWith('XMESH_') && isSecretVariable(name));

/**
 * A mind inherits the operator's environment, including provider keys, except the deployment's credentials (invariant
 * 8).
 */
export const buildMindEnvironment = (env: NodeJS.ProcessEnv): NodeJS.ProcessEnv =>
  filterVariables(env, (name) => !isDeploymentSecret(name));
