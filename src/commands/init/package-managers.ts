import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { listDirectory, tryFileOperation } from '../../filesystem/file-operations.ts';
import { type PackageManagerName, parsePackageJson, readManifest } from '../../workspace/environment/ecosystems.ts';

/** A command that prints a package manager's registry, and uses no network. */
export interface RegistryQuery {
  argv: readonly [string, ...string[]];
  variables?: Record<string, string>;
  /** Selects the parts of the output that are hosts or URLs. By default, every HTTP URL. */
  pattern?: RegExp;
}

interface PackageManager {
  /** Returns null if the project in `root` has no tests. */
  findTestCommand(root: string): string | null;
  registryQueries: readonly RegistryQuery[];
  /** Set if the registry may serve its files from a host that the manager does not report. */
  mayRedirect?: true;
}

const PYTHON_MANIFESTS = ['pyproject.toml', 'setup.cfg', 'tox.ini', 'requirements.txt', 'requirements-dev.txt'];
const PYTEST_FILES = ['pytest.ini', 'conftest.py', 'tests/conftest.py', '.venv/bin/pytest', 'venv/bin/pytest'];

const findExistingPath = (root: string, paths: readonly string[]) => paths.find((path) => existsSync(join(root, path)));
const readText = (root: string, name: string): string => `${readManifest(root, name) ?? ''}`;

function hasTestScript(root: string): boolean {
  const { test } = Object(parsePackageJson(readManifest(root, 'package.json')).scripts);
  // `npm init` writes a script that prints this text and fails.
  return typeof test === 'string' && !test.includes('no test specified');
}

function findPythonTestCommand(root: string, interpreter: string): string | null {
  const namesPytest = PYTHON_MANIFESTS.some((name) => /\bpytest\b/.test(readText(root, name)));
  if (namesPytest || findExistingPath(root, PYTEST_FILES)) return `${interpreter} -m pytest`;
  if (existsSync(join(root, 'manage.py'))) return `${interpreter} manage.py test`;
  // Before Python 3.12, a discovery that finds no test passes, and one from the root enters only packages.
  const directory = ['tests', 'test', '.'].find((candidate) =>
    tryFileOperation(() => listDirectory(join(root, candidate)))?.some((name) => /^test.*\.py$/.test(name)),
  );
  if (!directory) return null;
  const startsAtRoot = directory === '.' || existsSync(join(root, directory, '__init__.py'));
  return `${interpreter} -m unittest discover${startsAtRoot ? '' : ` -s ${directory}`}`;
}

const defineNodeManager = (program: string, ...settingNames: string[]): PackageManager => ({
  findTestCommand: (root) => (hasTestScript(root) ? `${program} test` : null),
  registryQueries: settingNames.map((name) => ({
    argv: [program, 'config', 'get', name],
    variables: { COREPACK_ENABLE_NETWORK: '0' },
  })),
});

export const PACKAGE_MANAGERS: Record<PackageManagerName, PackageManager> = {
  npm: {
    ...defineNodeManager('npm'),
    registryQueries: [
      { argv: ['npm', 'config', 'get', 'registry'] },
      // `get` refuses a URL that has a password. `list` masks it, and has the registries of scopes too.
      { argv: ['npm', 'config', 'list'], pattern: /(?<=^(?:@\S+:)?registry = ")[^"]+/g },
    ],
  },
  bun: { ...defineNodeManager('bun'), findTestCommand: (root) => (hasTestScript(root) ? 'bun run test' : null) },
  pnpm: {
    ...defineNodeManager('pnpm', 'registry'),
    findTestCommand(root) {
      if (hasTestScript(root)) return 'pnpm test';
      return existsSync(join(root, 'pnpm-workspace.yaml')) ? 'pnpm --recursive test' : null;
    },
  },
  // Yarn 1 has the first setting, and later versions have the second.
  yarn: defineNodeManager('yarn', 'registry', 'npmRegistryServer'),
  uv: {
    findTestCommand: (root) => findPythonTestCommand(root, 'uv run python'),
    // uv has no command that prints a setting, but it resolves no requirements to its index options.
    registryQueries: [{ argv: ['uv', 'pip', 'compile', '--emit-index-url', '--no-header', '--offline', '-'] }],
    mayRedirect: true,
  },
  poetry: { findTestCommand: (root) => findPythonTestCommand(root, 'poetry run python'), registryQueries: [] },
  pip: {
    findTestCommand: (root) =>
      findPythonTestCommand(root, findExistingPath(root, ['.venv/bin/python', 'venv/bin/python']) ?? 'python3'),
    registryQueries: [
      // The help has the index in effect, and `pip config` omits a default.
      {
        argv: ['python3', '-m', 'pip', 'install', '--help'],
        variables: { COLUMNS: '1000' },
        pattern: /(?<=--index-url <url>.{0,80}\(default:? )[^\s)]+/g,
      },
      { argv: ['python3', '-m', 'pip', 'config', 'get', 'global.extra-index-url'] },
    ],
    mayRedirect: true,
  },
  go: {
    findTestCommand: () => 'go test ./...',
    registryQueries: [
      {
        argv: ['go', 'env', 'GOPROXY'],
        variables: { GOTOOLCHAIN: 'local' },
        pattern: /(?<![^,|])(?!file:)[^\s,|]+[.:][^\s,|]+/g,
      },
    ],
    mayRedirect: true,
  },
  cargo: {
    findTestCommand: () => 'cargo test --offline',
    // `cargo config` is unstable, and prints only a registry that replaces the default.
    registryQueries: ['source', 'registries'].map((table) => ({
      argv: ['cargo', '-Zunstable-options', 'config', 'get', table],
      variables: { RUSTC_BOOTSTRAP: '1', RUSTUP_AUTO_INSTALL: '0' },
      pattern: /(?<=\.(?:registry|index) = ")[^"]+/g,
    })),
    mayRedirect: true,
  },
};
