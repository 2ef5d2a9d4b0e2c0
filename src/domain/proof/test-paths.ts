// The conventions by which a path is a test, a fixture or a runner's configuration.

const TEST_DIRECTORY = /(^|\/)([Tt]ests?|__(tests|snapshots|mocks|fixtures)__|e2e|fixtures|test[-_]?data)\//;
/** A `spec` directory also holds specifications, so only its source files count. */
const SPEC_SOURCE = /(^|\/)specs?\/.*\.([cm]?[jt]sx?|rb|py|sh|lua)$/;
/** `node --test` runs `test-*.js`, but in a source directory that is a common name of a module. */
const NODE_TEST_PREFIX = /^(?!(.*\/)?(src|lib)\/)(.*\/)?test[-_][^/]*\.([cm]?js|sh)$/;

const TEST_FILE_NAMES = [
  /\.(test|spec|test-d|e2e|cy)\.[cm]?[jt]sx?$/,
  /(^|[-_.])tests?\.([cm]?[jt]sx?|py|rs|rb|exs|c|cc|cpp|sh|bash)$/,
  /^test_.*\.(py|rb|c|cc|cpp)$/,
  /_test\.go$|_spec\.rb$/,
  /\w(Tests?|Spec)\.(java|kt|scala|groovy|cs|php|swift)$/,
  /\.(snap|snapshot|ambr|golden|bats)$/,
];

const RUNNER_CONFIGURATION_NAMES = [
  /^(jest|vitest|playwright|cypress|ava|karma|c8|nyc)[.-](.*\.)?(config|conf|setup|workspace|projects)\.\w+$/,
  /^(\.mocharc|\.c8rc|\.nycrc|\.taprc|setupTests)(\.\w+)?$|^mocha\.opts$/,
  /^(\.npmrc|\.yarnrc|\.yarnrc\.yml|\.pnpmfile\.[cm]js|bunfig\.toml)$/,
  /^(conftest|sitecustomize|usercustomize|noxfile)\.py$/,
  /^\.?pytest\.(ini|toml)$|^tox\.(ini|toml)$|^\.coveragerc$/,
];

/** Cargo's configuration, an installed program, and the metadata from which pytest loads plugins. */
const RUNNER_CONFIGURATION_PATH =
  /(^|\/)(\.cargo\/config(\.toml)?$|\.config\/nextest\.toml$|node_modules\/\.bin\/|[^/]+\.(dist|egg)-info\/entry_points\.txt$)/;

/** Whether `path`, relative to a repository's root, judges the work by convention. */
export function isTestPath(path: string): boolean {
  const name = path.slice(path.lastIndexOf('/') + 1);
  return (
    [TEST_DIRECTORY, SPEC_SOURCE, NODE_TEST_PREFIX, RUNNER_CONFIGURATION_PATH].some((pattern) => pattern.test(path)) ||
    [...TEST_FILE_NAMES, ...RUNNER_CONFIGURATION_NAMES].some((pattern) => pattern.test(name))
  );
}
