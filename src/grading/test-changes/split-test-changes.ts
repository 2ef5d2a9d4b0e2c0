import { posix } from 'node:path';
import { compileGlobs } from '../../common/paths/glob.ts';
import { isTestPath } from '../../domain/proof/test-paths.ts';
import { CommandTracer } from './commands/command-tracer.ts';
import { listNamedOperands } from './commands/named-operands.ts';
import { parseJsonTable, selectKey } from './mixed-files/key-paths.ts';
import { CARGO_MANIFEST_FORMAT, createPackageJsonFormat, PYPROJECT_FORMAT } from './mixed-files/manifests.ts';
import type { MixedFormat } from './mixed-files/mixed-format.ts';
import { RUST_SOURCE_FORMAT } from './mixed-files/rust-source.ts';
import { SETUP_CFG_FORMAT } from './mixed-files/text-sections.ts';

interface FileChange {
  /** Relative to the tree's root. */
  path: string;
  status: 'added' | 'modified' | 'deleted';
}

export interface TestChange extends FileChange {
  /** Present if the doer changed both the work and the tests in this file. */
  mixed?: { withOriginalTests: Buffer; baseWithNewTests: Buffer };
}

type FileReader = (path: string) => Promise<Buffer | null>;
type TextReader = (path: string) => Promise<string | null>;
type Trace = Awaited<ReturnType<typeof traceCommands>>;

export interface SplitRequest {
  changes: readonly FileChange[];
  /** The commands of the `run` checks, the set-up and the build. */
  commands: readonly string[];
  /** The directory in which `commands` run, or '' for the root. */
  prefix: string;
  testPathGlobs: readonly string[];
  readBase: FileReader;
  readDelivered: FileReader;
}

/** Python imports a module of the working directory in preference to the installed one of that name. */
const RUNNER_MODULE = /^(pytest|_pytest|pluggy|iniconfig|py|unittest|doctest|coverage|xdist|tox|nox)(\.pyc?$|\/)/;
const MANIFEST_FORMATS = new Map([
  ['pyproject.toml', PYPROJECT_FORMAT],
  ['setup.cfg', SETUP_CFG_FORMAT],
  ['Cargo.toml', CARGO_MANIFEST_FORMAT],
]);

/** Reads each file once. A path outside the tree is absent. */
function createTextReader(readFile: FileReader): TextReader {
  const texts = new Map<string, Promise<string | null>>();
  return async (path) => {
    if (/^(\/|\.\.?(\/|$))|[\0\n]/.test(path)) return null;
    const text = texts.get(path) ?? readFile(path).then((content) => content?.toString() ?? null);
    texts.set(path, text);
    return text;
  };
}

async function traceCommands(request: SplitRequest, readText: TextReader) {
  const tracer = new CommandTracer(readText, [...new Set(request.changes.map(({ path }) => posix.dirname(path)))]);
  const directory = posix.join(request.prefix, '.');
  // Install scripts run whether or not a command installs.
  for (const command of ['npm install', ...request.commands]) {
    await tracer.traceScript(command, { directory, caller: 'check', isOutputRead: false });
  }
  const { matchesPath } = compileGlobs([...tracer.globs]);
  return { tracer, isReached: (path: string) => tracer.files.has(path) || matchesPath(path) };
}

function splitMixedFile(change: FileChange, format: MixedFormat, base: string, delivered: string): TestChange | null {
  const withOriginalTests = format.replaceTests(delivered, base);
  const baseWithNewTests = format.replaceTests(base, delivered);
  if (withOriginalTests === delivered && baseWithNewTests === base) return null;
  if (change.status === 'deleted' || format.isEquivalent(withOriginalTests, base)) return change;
  return {
    ...change,
    mixed: { withOriginalTests: Buffer.from(withOriginalTests), baseWithNewTests: Buffer.from(baseWithNewTests) },
  };
}

/** Returns the changes that judge the work instead of being the work, in the order of `changes`. */
export async function splitTestChanges(request: SplitRequest): Promise<TestChange[]> {
  if (request.changes.length === 0) return [];
  const readBase = createTextReader(request.readBase);
  const readDelivered = createTextReader(request.readDelivered);
  const base = await traceCommands(request, readBase);
  const named = listNamedOperands(request.commands, request.prefix);
  const { matchesPath: isConfiguredTestPath } = compileGlobs(request.testPathGlobs);

  async function isShadowingRunner(path: string): Promise<boolean> {
    for (const directory of base.tracer.workingDirectories) {
      const moduleName = RUNNER_MODULE.exec(posix.relative(directory, path))?.[1];
      if (moduleName && (await readBase(posix.join(directory, moduleName, '__init__.py'))) === null) return true;
    }
    return false;
  }

  async function isTestFile({ path, status }: FileChange, trace: Trace): Promise<boolean> {
    if (status === 'added' && named.hasPath(path)) return false;
    if (isConfiguredTestPath(path) || isTestPath(path) || base.isReached(path)) return true;
    return status === 'added' && (trace.isReached(path) || (await isShadowingRunner(path)));
  }

  async function listTestScriptNames(path: string, trace: Trace): Promise<string[]> {
    const baseManifest = parseJsonTable((await readBase(path)) ?? '');
    const isInBase = (name: string) => selectKey(baseManifest, ['scripts', name]) !== undefined;
    const baseNames = [...(base.tracer.packageScripts.get(path) ?? [])];
    const tracedNames = [...(trace.tracer.packageScripts.get(path) ?? [])];
    // A script that a command names and the base lacks is the deliverable, as such a file is.
    const addedNames = [...baseNames, ...tracedNames].filter((name) => !isInBase(name) && !named.hasScript(name));
    return [...baseNames.filter(isInBase), ...addedNames];
  }

  async function findMixedFormat({ path, status }: FileChange, trace: Trace): Promise<MixedFormat | undefined> {
    const name = posix.basename(path);
    if (name === 'package.json') return createPackageJsonFormat(await listTestScriptNames(path, trace));
    // The tests of an added or deleted module compile only with that module.
    if (name.endsWith('.rs') && status === 'modified') return RUST_SOURCE_FORMAT;
    return MANIFEST_FORMATS.get(name);
  }

  async function classifyChange(change: FileChange, trace: Trace): Promise<TestChange | null> {
    if (await isTestFile(change, trace)) return change;
    const format = await findMixedFormat(change, trace);
    if (!format) return null;
    const [baseText, deliveredText] = await Promise.all([readBase(change.path), readDelivered(change.path)]);
    return splitMixedFile(change, format, baseText ?? '', deliveredText ?? '');
  }

  /** `trace` decides only about the files and scripts that the doer added. */
  async function classifyChanges(trace: Trace): Promise<TestChange[]> {
    const testChanges: TestChange[] = [];
    for (const { path, status } of request.changes) {
      const testChange = await classifyChange({ path, status }, trace);
      if (testChange) testChanges.push(testChange);
    }
    return testChanges;
  }

  // Changed tests can need a script or a set-up file that was added with them, which only the delivered tree reaches.
  const hasTestChanges = (await classifyChanges(base)).length > 0;
  return hasTestChanges ? classifyChanges(await traceCommands(request, readDelivered)) : [];
}
