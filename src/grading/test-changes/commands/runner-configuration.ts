const SCRIPT_EXTENSIONS = ['js', 'ts', 'mjs', 'mts', 'cjs', 'cts'];
const withExtensions = (stem: string, extensions: string[]) => extensions.map((extension) => `${stem}.${extension}`);

/** The files in which each runner looks for its configuration, besides package.json. */
export const CONFIGURATION_FILES: Record<string, string[]> = {
  jest: withExtensions('jest.config', [...SCRIPT_EXTENSIONS, 'json']),
  vitest: ['vitest.config', 'vite.config'].flatMap((stem) => withExtensions(stem, SCRIPT_EXTENSIONS)),
  mocha: withExtensions('.mocharc', ['js', 'cjs', 'yaml', 'yml', 'jsonc', 'json']),
};

/** A key whose value names code that the runner loads, with that value: a list, a string, or YAML. */
const SETUP_ENTRY =
  /\b(?:setupFiles(?:AfterEnv)?|global(?:Setup|Teardown)|test(?:Environment|Runner|Sequencer|ResultsProcessor)|runner|reporters?|require|file)["']?\s*:(\s*\[[^\]]{0,4000}|(?:\s*- .*)+|.*)/g;

/** The paths that a runner's configuration may name as set-up files. An extension can be omitted there. */
export function listSetupFiles(configuration: string): string[] {
  return [...configuration.matchAll(SETUP_ENTRY)]
    .flatMap(([, value = '']) => value.replaceAll('<rootDir>', '.').match(/[\w@./-]+/g) ?? [])
    .filter((word) => /[./]/.test(word))
    .flatMap(listModuleFiles);
}

export const listModuleFiles = (specifier: string): string[] => [
  specifier,
  ...withExtensions(specifier, SCRIPT_EXTENSIONS),
];
