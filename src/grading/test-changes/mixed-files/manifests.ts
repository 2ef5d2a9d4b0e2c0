import { isDeepStrictEqual } from 'node:util';
import { parse, stringify } from 'smol-toml';
import { COVERAGE_TOOLS, JAVASCRIPT_RUNNERS } from '../commands/invocations.ts';
import { type KeyPath, parseJsonTable, replaceKey, selectKey, type Table } from './key-paths.ts';
import type { MixedFormat } from './mixed-format.ts';

type Syntax = { parseTable(text: string): Table | null; formatTable(table: unknown): string };

const JSON_SYNTAX: Syntax = {
  parseTable: (text) => parseJsonTable(text || '{}'),
  formatTable: (table) => `${JSON.stringify(table, null, 2)}\n`,
};

// Integers are bigints, so that a float such as 1.0 is written back as one.
const TOML_SYNTAX: Syntax = {
  parseTable(text) {
    try {
      return parse(text, { integersAsBigInt: true });
    } catch {
      return null;
    }
  },
  formatTable: (table) => stringify(table, { numbersAsFloat: true }),
};

/** A manifest that does not parse has no tests to tell apart, so all of it counts as the work. */
function defineManifestFormat(
  { parseTable, formatTable }: Syntax,
  listTestKeys: (table: Table) => KeyPath[],
): MixedFormat {
  // A parsed table has no prototype, and a copied one has.
  const isEqual = (left: unknown, right: unknown) => isDeepStrictEqual(structuredClone(left), structuredClone(right));
  return {
    replaceTests(targetText, sourceText) {
      const target = parseTable(targetText);
      const source = parseTable(sourceText);
      if (!target || !source) return targetText;
      const changedKeys = [...listTestKeys(target), ...listTestKeys(source)].filter(
        (path) => !isEqual(selectKey(target, path), selectKey(source, path)),
      );
      if (changedKeys.length === 0) return targetText;
      const replaced = changedKeys.reduce<unknown>(
        (table, path) => replaceKey(table, path, selectKey(source, path)),
        target,
      );
      return formatTable(replaced ?? {});
    },
    isEquivalent: (left, right) => isEqual(parseTable(left), parseTable(right)),
  };
}

const splitKeys = (dottedKeys: string[]): KeyPath[] => dottedKeys.map((key) => key.split('.'));

const RUNNER_KEYS = [...JAVASCRIPT_RUNNERS, ...COVERAGE_TOOLS];
const RUNNER_PACKAGE = new RegExp(`^@?(${[...RUNNER_KEYS, 'chai', 'expect', 'should', 'assert'].join('|')})($|[-/@])`);
const DEPENDENCY_TABLES = splitKeys([
  'dependencies',
  'devDependencies',
  'optionalDependencies',
  'overrides',
  'resolutions',
  'pnpm.overrides',
  'pnpm.patchedDependencies',
]);
/** Anything but a version range or a tag: a path, a URL, a repository, or an alias such as `npm:other`. */
const REDIRECTED_VERSION = /^(?!catalog:).*[:/]|^\.|\.tgz$/;

const listRedirectedRunners = (manifest: Table): KeyPath[] =>
  DEPENDENCY_TABLES.flatMap((path) =>
    Object.entries(selectKey(manifest, path) ?? {})
      .filter(
        ([name, version]) =>
          RUNNER_PACKAGE.test(name) && REDIRECTED_VERSION.test(`${JSON.stringify(version)}`.slice(1, -1)),
      )
      .map(([name]) => [...path, name]),
  );

export const createPackageJsonFormat = (scriptNames: readonly string[]): MixedFormat =>
  defineManifestFormat(JSON_SYNTAX, (manifest) => [
    ...scriptNames.map((name) => ['scripts', name]),
    ...splitKeys(RUNNER_KEYS),
    ...listRedirectedRunners(manifest),
  ]);

export const PYPROJECT_FORMAT = defineManifestFormat(TOML_SYNTAX, () =>
  splitKeys([
    'tool.pytest',
    'tool.coverage',
    'tool.tox',
    'tool.uv.sources.pytest',
    'tool.poetry.plugins.pytest11',
    'project.entry-points.pytest11',
  ]),
);

export const CARGO_MANIFEST_FORMAT = defineManifestFormat(TOML_SYNTAX, () =>
  splitKeys(['test', 'package.autotests', 'lib.test', 'lib.doctest', 'lib.harness', 'profile.test']),
);
