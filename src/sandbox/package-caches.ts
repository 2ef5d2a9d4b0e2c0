import { isAbsolute, join } from 'node:path';

/** A directory outside the working copy in which a package manager or a compiler keeps files. */
export interface PackageCache {
  /** The name of its directory in a cache layer. */
  name: string;
  path: string;
  /** A project uses the cache if it has one of these files. */
  markers: readonly string[];
  /**
   * `installed`: a build reads its dependencies from there. `downloads`: it only saves a download. `build`: it only
   * saves a compilation.
   */
  kind: 'installed' | 'downloads' | 'build';
}

/** Their programs create a lock file in the cache, so they fail if it is read-only. */
export const LOCKED_CACHE_NAMES = ['uv', 'gradle', 'gradle-wrapper'];

const NODE_MARKERS = ['package.json'];
const PYTHON_MARKERS = ['pyproject.toml', 'requirements.txt', 'setup.py'];
const GO_MARKERS = ['go.mod', 'go.work'];
const JVM_MARKERS = ['pom.xml', 'build.gradle', 'build.gradle.kts'];

/** The caches' locations for a user with `home` and `env`. They may not exist. */
export function listPackageCaches(home: string, env: NodeJS.ProcessEnv): PackageCache[] {
  const locate = (variable: string, ...defaultPath: string[]) => {
    const value = env[variable];
    return value && isAbsolute(value) ? join(value, '.') : join(...defaultPath);
  };
  const cacheHome = locate('XDG_CACHE_HOME', home, '.cache');
  const dataHome = locate('XDG_DATA_HOME', home, '.local/share');
  const goPath = locate('GOPATH', home, 'go').split(':')[0] ?? home;
  const rows: [name: string, kind: PackageCache['kind'], markers: readonly string[], path: string][] = [
    ['npm', 'downloads', NODE_MARKERS, locate('npm_config_cache', home, '.npm')],
    ['pnpm', 'installed', ['pnpm-lock.yaml'], locate('PNPM_HOME', dataHome, 'pnpm')],
    ['pnpm-metadata', 'downloads', ['pnpm-lock.yaml'], join(cacheHome, 'pnpm')],
    ['yarn', 'downloads', ['yarn.lock'], join(cacheHome, 'yarn')],
    ['yarn-berry', 'installed', ['.yarnrc.yml'], join(home, '.yarn/berry')],
    ['pip', 'downloads', PYTHON_MARKERS, locate('PIP_CACHE_DIR', cacheHome, 'pip')],
    ['uv', 'downloads', ['uv.lock'], locate('UV_CACHE_DIR', cacheHome, 'uv')],
    ['poetry', 'installed', ['poetry.lock'], join(cacheHome, 'pypoetry')],
    ['virtualenv', 'installed', PYTHON_MARKERS, locate('VIRTUAL_ENV', '')],
    ['go-modules', 'installed', GO_MARKERS, locate('GOMODCACHE', goPath, 'pkg/mod')],
    ['go-build', 'build', GO_MARKERS, locate('GOCACHE', cacheHome, 'go-build')],
    ['cargo', 'installed', ['Cargo.toml'], locate('CARGO_HOME', home, '.cargo')],
    ['maven', 'installed', JVM_MARKERS, join(home, '.m2/repository')],
    ['gradle', 'installed', JVM_MARKERS, join(home, '.gradle/caches')],
    ['gradle-wrapper', 'installed', JVM_MARKERS, join(home, '.gradle/wrapper')],
    ['nuget', 'installed', [], join(home, '.nuget/packages')],
  ];
  return rows.flatMap(([name, kind, markers, path]) => (isAbsolute(path) ? { name, kind, markers, path } : []));
}
