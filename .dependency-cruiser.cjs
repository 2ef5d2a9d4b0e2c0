// Enforces the import table of docs/architecture.md.
const PURE = ['common', 'domain'];
const FOUNDATION = [...PURE, 'config', 'filesystem'];
const EXECUTION = [...FOUNDATION, 'process', 'git', 'sandbox'];
const USE_CASES = [...EXECUTION, 'blotter', 'mesh', 'workspace', 'grading', 'commands', 'scheduler'];

/** The other directories that each one may import. `temporal` and `service` may import any. */
const ALLOWED_IMPORTS = {
  common: [],
  domain: ['common'],
  config: PURE,
  filesystem: PURE,
  contract: [...PURE, 'config/root-paths'],
  blotter: [...PURE, 'config'],
  mesh: FOUNDATION,
  process: PURE,
  git: [...FOUNDATION, 'process'],
  sandbox: EXECUTION,
  workspace: EXECUTION,
  grading: [...EXECUTION, 'workspace'],
  minds: EXECUTION,
  commands: USE_CASES,
  scheduler: USE_CASES,
  activities: [...USE_CASES, 'minds', 'workflows'],
  api: [...PURE, 'contract', 'commands', 'scheduler', 'blotter/blotter', 'blotter/read'],
  mcp: [...PURE, 'contract', 'config/root-paths'],
  station: [...PURE, 'contract'],
};

const TOP_LEVEL_DIRECTORIES = ['activities', 'api', 'workflows'];
const PRODUCT_CODE = `^(src|${TOP_LEVEL_DIRECTORIES.join('|')})/`;

const toPath = (name) => (TOP_LEVEL_DIRECTORIES.includes(name) ? name : `src/${name}`);
const matchDirectories = (...names) => `^(${names.map(toPath).join('|')})[/.]`;
const createRule = (name, from, to) => ({ name, severity: 'error', from, to });

module.exports = {
  forbidden: [
    ...Object.entries(ALLOWED_IMPORTS).map(([directory, allowed]) =>
      createRule(
        `imports-of-${directory}`,
        { path: matchDirectories(directory) },
        { path: PRODUCT_CODE, pathNot: matchDirectories(directory, ...allowed) },
      ),
    ),
    createRule(
      'domain-does-no-io',
      { path: matchDirectories(...PURE), pathNot: '^src/common/concurrency/' },
      { dependencyTypes: ['core'], pathNot: '^(node:)?(crypto|path)(/posix)?$' },
    ),
    createRule(
      'domain-uses-pure-packages',
      { path: matchDirectories(...PURE) },
      { path: 'node_modules/', pathNot: 'node_modules/(@types/)?(zod|diff|uuid)/' },
    ),
    createRule(
      'workflows-import-types-only',
      { path: matchDirectories('workflows') },
      {
        pathNot: [matchDirectories('workflows'), 'node_modules/@temporalio/(workflow|common)/'],
        dependencyTypesNot: ['type-only'],
      },
    ),
    createRule(
      'cli-loads-the-rest-lazily',
      { path: matchDirectories('cli') },
      {
        path: PRODUCT_CODE,
        pathNot: matchDirectories('cli', 'contract', 'config/root-paths', ...PURE),
        dependencyTypesNot: ['type-only', 'dynamic-import'],
      },
    ),
    createRule(
      'mind-backends-are-independent',
      { path: '^src/minds/backends/([^/]+)/' },
      { path: '^src/minds/backends/', pathNot: '^src/minds/backends/$1/' },
    ),
    createRule(
      'only-the-registry-imports-mind-backends',
      { path: PRODUCT_CODE, pathNot: '^src/minds/(backends/|registry\\.ts)' },
      { path: '^src/minds/backends/' },
    ),
    createRule(
      'only-the-blotter-uses-prisma',
      { pathNot: matchDirectories('blotter') },
      { path: ['node_modules/@prisma/', '^src/blotter/generated/'] },
    ),
    createRule('product-imports-no-tooling', { path: PRODUCT_CODE }, { path: '^(test|bench|scripts)/' }),
    createRule('no-cycles', {}, { circular: true, viaOnly: { dependencyTypesNot: ['type-only'] } }),
    createRule('imports-resolve', {}, { couldNotResolve: true }),
  ],
  options: {
    doNotFollow: { path: ['node_modules', '^src/blotter/generated/'] },
    tsPreCompilationDeps: true,
    tsConfig: { fileName: 'tsconfig.json' },
    enhancedResolveOptions: {
      exportsFields: ['exports'],
      conditionNames: ['import', 'require', 'node', 'default', 'types'],
    },
  },
};
