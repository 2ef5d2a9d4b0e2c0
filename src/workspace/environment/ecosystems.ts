import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { isPathWithin } from '../../common/paths/containment.ts';
import { findTool } from '../../config/tools.ts';
import { listParentPaths, lstatWithin, tryFileOperation, tryLstat } from '../../filesystem/file-operations.ts';

export type PackageManagerName = 'pnpm' | 'yarn' | 'bun' | 'npm' | 'uv' | 'poetry' | 'pip' | 'go' | 'cargo';

/** A project's directory in a tree, and in the user's checkout. */
interface ProjectPaths {
  tree: string;
  checkout: string;
}

interface PackageManager {
  name: PackageManagerName;
  ecosystem: keyof typeof MANIFEST_PATTERNS;
  /** The file that identifies it. */
  marker: string;
  /** Null if the project has nothing to install. */
  getSetupCommand(project: ProjectPaths, env: NodeJS.ProcessEnv): string | null;
  /**
   * The files, any of which it writes at each installation. With none, the checkout counts as installed. Null if it
   * installs outside the checkout, so that only running it can tell.
   */
  installMarkers: readonly string[] | null;
}

/** A package manager in use. `directory` is relative to the repository's root, and empty for the root. */
export type DetectedProject = PackageManager & { directory: string };

/** The names of the files that determine what each ecosystem installs. */
export const MANIFEST_PATTERNS = {
  node: /(^|\/)(package(-lock)?\.json|npm-shrinkwrap\.json|pnpm-(lock|workspace)\.yaml|yarn\.lock|bun\.lockb?|patches\/[^/]+\.patch)$/,
  python:
    /(^|\/)(pyproject\.toml|setup\.(py|cfg)|(uv|poetry)\.lock|Pipfile(\.lock)?|[^/]*requirements[^/]*(\/[^/]+)?\.txt)$/,
  go: /(^|\/)go\.(mod|sum|work)$/,
  rust: /(^|\/)Cargo\.(toml|lock)$/,
  other: /(^|\/)(Gemfile(\.lock)?|composer\.(json|lock)|mix\.(exs|lock)|pom\.xml|build\.gradle(\.kts)?|[^/]+\.csproj)$/,
};

const MAX_MANIFEST_BYTES = 64 * 1024 * 1024;
// npm writes its lockfile just after its install marker.
const INSTALL_TIME_TOLERANCE_MS = 2000;
const DEPENDENCY_FIELDS = ['dependencies', 'devDependencies', 'optionalDependencies', 'peerDependencies', 'workspaces'];
const INSTALL_FIELDS = [...DEPENDENCY_FIELDS, 'overrides', 'resolutions', 'pnpm', 'packageManager'];
const GROUP_DIRECTORY = /(^|\/)(apps|packages|services)$/;
const EXCLUDED_DIRECTORY = /^(\..*|node_modules|vendor|fixtures|testdata)$/;
const BUILD_SCRIPTS = ['build', 'compile'];
const REQUIREMENTS_FILES = ['requirements.txt', 'requirements-dev.txt', 'requirements-test.txt'];

const hasEntry = (directory: string, path: string): boolean => tryLstat(join(directory, path)) !== null;

/** The content of a regular file, or null. A doer may have replaced it with a link or a pipe. */
export function readManifest(directory: string, path: string): Buffer | null {
  const stats = lstatWithin(directory, path);
  if (!stats?.isFile() || stats.size > MAX_MANIFEST_BYTES) return null;
  return tryFileOperation(() => readFileSync(join(directory, path)));
}

export function parsePackageJson(content: Buffer | null): Record<string, unknown> {
  try {
    return z.record(z.string(), z.unknown()).parse(JSON.parse(new TextDecoder().decode(content ?? undefined)));
  } catch {
    // The package manager reports a file that is not valid.
    return {};
  }
}

/** The part of a manifest that affects an installation, so that a new script or version does not cause one. */
export function extractInstallInput(path: string, content: Buffer): Buffer | string {
  if (!/(^|\/)package\.json$/.test(path)) return content;
  const manifest = parsePackageJson(content);
  return JSON.stringify(INSTALL_FIELDS.map((field) => manifest[field]));
}

function getNpmCommand({ tree, checkout }: ProjectPaths): string | null {
  const manifest = parsePackageJson(readManifest(tree, 'package.json'));
  const hasDependencies = DEPENDENCY_FIELDS.some((field) => Object.keys(manifest[field] ?? {}).length > 0);
  // Unlike `npm ci`, this keeps the installed packages, so it downloads and builds only what has changed.
  return hasDependencies || hasEntry(checkout, 'node_modules/.package-lock.json')
    ? 'npm install --no-save --no-audit --no-fund --prefer-offline'
    : null;
}

function getPipCommand({ tree, checkout }: ProjectPaths, env: NodeJS.ProcessEnv): string | null {
  const virtualenv = ['.venv', 'venv'].find((name) => hasEntry(checkout, `${name}/pyvenv.cfg`));
  if (!virtualenv && !env.VIRTUAL_ENV) return null;
  const files = REQUIREMENTS_FILES.filter((name) => hasEntry(tree, name));
  return `${virtualenv ?? '"$VIRTUAL_ENV"'}/bin/python -m pip install ${files.map((name) => `-r ${name}`).join(' ')}`;
}

const defineManager = (
  name: PackageManagerName,
  ecosystem: PackageManager['ecosystem'],
  marker: string,
  command: string | PackageManager['getSetupCommand'],
  installMarkers: PackageManager['installMarkers'],
): PackageManager => ({
  name,
  ecosystem,
  marker,
  installMarkers,
  getSetupCommand: typeof command === 'string' ? () => command : command,
});

const NPM_MARKERS = ['node_modules/.package-lock.json', 'node_modules'];

/** Within an ecosystem, the first whose marker exists applies. */
const PACKAGE_MANAGERS: readonly PackageManager[] = [
  defineManager('pnpm', 'node', 'pnpm-lock.yaml', 'pnpm install --frozen-lockfile --prefer-offline', [
    'node_modules/.modules.yaml',
    'node_modules',
  ]),
  defineManager(
    'yarn',
    'node',
    'yarn.lock',
    ({ tree }) =>
      `yarn install ${hasEntry(tree, '.yarnrc.yml') ? '--immutable' : '--frozen-lockfile --prefer-offline'}`,
    ['node_modules/.yarn-integrity', '.yarn/install-state.gz', 'node_modules'],
  ),
  defineManager('bun', 'node', 'bun.lock', 'bun install --frozen-lockfile', ['node_modules']),
  defineManager('npm', 'node', 'package-lock.json', getNpmCommand, NPM_MARKERS),
  defineManager('npm', 'node', 'package.json', getNpmCommand, NPM_MARKERS),
  defineManager('uv', 'python', 'uv.lock', 'uv sync --frozen --inexact', ['.venv/bin', '.venv/.lock']),
  defineManager('poetry', 'python', 'poetry.lock', 'poetry install --no-interaction', []),
  defineManager('pip', 'python', 'requirements.txt', getPipCommand, []),
  defineManager('pip', 'python', 'pyproject.toml', () => null, []),
  defineManager('pip', 'python', 'setup.py', () => null, []),
  defineManager(
    'go',
    'go',
    'go.mod',
    ({ tree }) => (hasEntry(tree, 'go.sum') && !hasEntry(tree, 'vendor') ? 'go mod download' : null),
    null,
  ),
  defineManager(
    'cargo',
    'rust',
    'Cargo.toml',
    ({ tree }) =>
      /^source = |dependencies/m.test(`${readManifest(tree, 'Cargo.lock') ?? readManifest(tree, 'Cargo.toml')}`)
        ? `cargo fetch --target "$(rustc -vV | sed -n 's/^host: //p')"`
        : null,
    null,
  ),
];

/** A project may have a lockfile of a manager that this user does not have, who installs it in a virtualenv instead. */
const isReplacedByVirtualenv = ({ name }: PackageManager): boolean =>
  ['uv', 'poetry'].includes(name) && Boolean(process.env.VIRTUAL_ENV) && !findTool(name, process.env);

/** The package manager of each ecosystem that applies to `prefix` in the tree at `root`. The nearest marker decides. */
export function detectProjects(root: string, prefix: string): DetectedProject[] {
  const directories = prefix === '' ? [''] : [prefix, ...listParentPaths(prefix).reverse(), ''];
  const projects = new Map<string, DetectedProject>();
  for (const manager of PACKAGE_MANAGERS) {
    if (projects.has(manager.ecosystem)) continue;
    const directory = directories.find((candidate) => lstatWithin(root, join(candidate, manager.marker))?.isFile());
    if (directory !== undefined && !isReplacedByVirtualenv(manager))
      projects.set(manager.ecosystem, { ...manager, directory });
  }
  return [...projects.values()];
}

const listSubdirectories = (root: string, directory: string): string[] =>
  (tryFileOperation(() => readdirSync(join(root, directory), { withFileTypes: true })) ?? [])
    .filter((entry) => entry.isDirectory() && !EXCLUDED_DIRECTORY.test(entry.name))
    .map(({ name }) => join(directory, name))
    .sort();

/**
 * The projects just below `prefix` that are installed separately, such as `frontend/`. Below a project of the same
 * ecosystem, that takes a lockfile and an installation of its own in the checkout.
 */
export function detectNestedProjects(root: string, prefix: string, checkoutRoot: string): DetectedProject[] {
  const enclosingProjects = detectProjects(root, prefix);
  const isSeparate = (project: DetectedProject) =>
    !enclosingProjects.some(({ ecosystem }) => ecosystem === project.ecosystem) ||
    (project.marker.includes('lock') && getInstallTimeMs(project, checkoutRoot) !== null);
  return listSubdirectories(root, prefix)
    .flatMap((path) => (GROUP_DIRECTORY.test(path) ? [path, ...listSubdirectories(root, path)] : path))
    .flatMap((directory) => detectProjects(join(root, directory), '').map((project) => ({ ...project, directory })))
    .filter(isSeparate);
}

/** When `project` was last installed in the checkout at `checkoutRoot`, or null if it has no install marker. */
export function getInstallTimeMs({ directory, installMarkers }: DetectedProject, checkoutRoot: string): number | null {
  const timesMs = (installMarkers ?? []).flatMap(
    (path) => tryLstat(join(checkoutRoot, directory, path))?.mtimeMs ?? [],
  );
  return timesMs[0] ?? null;
}

/** Whether the checkout's dependencies were installed since its lockfile last changed. */
export function isInstalled(project: DetectedProject, checkoutRoot: string): boolean {
  if (project.installMarkers === null) return false;
  if (project.installMarkers.length === 0) return true;
  const installTimeMs = getInstallTimeMs(project, checkoutRoot);
  const lockTimeMs = tryLstat(join(checkoutRoot, project.directory, project.marker))?.mtimeMs ?? 0;
  return installTimeMs !== null && lockTimeMs <= installTimeMs + INSTALL_TIME_TOLERANCE_MS;
}

export const formatInDirectory = (directory: string, command: string): string =>
  directory === '' ? command : `(cd './${directory.replaceAll("'", `'\\''`)}' && ${command})`;

/** The build script of the project, or else of the workspace's package, if the checkout has build output in that package. */
export function inferBuildCommand(root: string, prefix: string, outputPaths: readonly string[]): string | null {
  const project = detectProjects(root, prefix).find(({ ecosystem }) => ecosystem === 'node');
  if (!project) return null;
  for (const directory of new Set([project.directory, prefix])) {
    const { scripts } = parsePackageJson(readManifest(root, join(directory, 'package.json')));
    const script = BUILD_SCRIPTS.find((name) => Object.hasOwn(scripts ?? {}, name));
    const hasOutput = outputPaths.some((path) => directory === '' || isPathWithin(directory, path));
    if (script && hasOutput) return formatInDirectory(directory, `${project.name} run ${script}`);
  }
  return null;
}

/** The variables that keep a package manager from reinstalling in a tree whose dependencies are provided. */
export function listEcosystemVariables(projects: readonly DetectedProject[], checkoutRoot: string) {
  const variables: Record<string, string> = {};
  for (const { name, directory } of projects) {
    // In a new checkout, `uv run` would rebuild the project, which needs the network.
    if (name === 'uv') variables.UV_NO_SYNC = '1';
    if (name !== 'pnpm') continue;
    variables.pnpm_config_verify_deps_before_run = 'false';
    // The working copy is another mount than the home, so pnpm would select a new store and discard node_modules.
    const modules = `${readManifest(checkoutRoot, join(directory, 'node_modules/.modules.yaml'))}`;
    const [, store] = /^\s*"?storeDir"?: "?(\/.*)\/v\d+"?,?$/m.exec(modules) ?? [];
    for (const prefix of ['npm', 'pnpm'])
      variables[`${prefix}_config_store_dir`] = store ?? '~/.local/share/pnpm/store';
  }
  return variables;
}
