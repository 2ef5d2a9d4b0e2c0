import { posix } from 'node:path';
import { compileGlobs } from '../../../common/paths/glob.ts';
import { parseJsonTable, selectKey } from '../mixed-files/key-paths.ts';
import { INSTALL_SCRIPTS, type Invocation, parseInvocation } from './invocations.ts';
import { type CallContext, isJudgingScript, isVerifyingName } from './judging-scripts.ts';
import { listRecipeLines } from './make-recipes.ts';
import { CONFIGURATION_FILES, listModuleFiles, listSetupFiles } from './runner-configuration.ts';
import { ROOT_VARIABLE, resolvePath, resolveWorkingDirectories } from './working-directories.ts';

type InvocationOf<Kind> = Extract<Invocation, { kind: Kind }>;

/** Bounds the work on scripts that call each other with ever new arguments. */
const MAX_TRACED_COMMANDS = 20_000;
const SHELL_SHEBANG = /^#!.*\b(ba|da|z)?sh\b/;
const OWN_DIRECTORY = /\$\(dirname (?:-- )?"?\$\{?(?:0|BASH_SOURCE(?:\[0\])?)\}?"?\)/g;

/** Follows commands through one tree's package scripts, Makefiles and shell scripts, and collects what judges the work. */
export class CommandTracer {
  readonly files = new Set<string>();
  readonly globs = new Set<string>();
  /** The names of the scripts that run, by the path of their package.json. One that is absent would run if added. */
  readonly packageScripts = new Map<string, Set<string>>();
  readonly workingDirectories = new Set<string>();
  private readonly tracedScripts = new Set<string>();
  private commandCount = 0;

  /** `packageDirectories` are the packages that a workspace-wide command is followed into. */
  constructor(
    private readonly readText: (path: string) => Promise<string | null>,
    private readonly packageDirectories: readonly string[],
  ) {}

  async traceScript(script: string, context: CallContext): Promise<void> {
    const key = JSON.stringify([script, context]);
    if (this.tracedScripts.has(key)) return;
    this.tracedScripts.add(key);
    for (const { invocation, directory, isOutputRead } of resolveWorkingDirectories(script, context.directory)) {
      await this.trace(invocation, { ...context, directory, isOutputRead: context.isOutputRead || isOutputRead });
    }
  }

  private async trace(invocation: Invocation | null, context: CallContext): Promise<void> {
    if (!invocation || ++this.commandCount > MAX_TRACED_COMMANDS) return;
    this.workingDirectories.add(context.directory);
    if (invocation.kind === 'file') await this.traceFile(invocation, context);
    if (invocation.kind === 'package-script') await this.tracePackageScripts(invocation, context);
    if (invocation.kind === 'make') await this.traceMake(invocation, context);
    if (invocation.kind === 'runner') await this.traceRunner(invocation, context);
    if (invocation.kind === 'shell') for (const script of invocation.scripts) await this.traceScript(script, context);
  }

  private addFiles(directory: string, paths: readonly string[]): void {
    for (const path of paths) this.files.add(resolvePath(directory, path));
  }

  private async traceFile(invocation: InvocationOf<'file'>, context: CallContext): Promise<void> {
    const path = resolvePath(context.directory, invocation.path);
    const text = await this.readText(path);
    if (text === null) return;
    const isShell = invocation.isShell || SHELL_SHEBANG.test(text);
    if (!isJudgingScript({ path, text, isShell }, context)) return;
    this.files.add(path);
    this.addFiles(context.directory, invocation.preloads.flatMap(listModuleFiles));
    if (!isShell) return;
    const script = text.replace(OWN_DIRECTORY, () => `${ROOT_VARIABLE}/${posix.dirname(path)}`);
    await this.traceScript(script, { directory: context.directory, caller: 'script', isOutputRead: false });
  }

  private async findManifest(directory: string): Promise<string | null> {
    const path = posix.join(directory, 'package.json');
    if ((await this.readText(path)) !== null) return path;
    return posix.dirname(directory) === directory ? null : this.findManifest(posix.dirname(directory));
  }

  private async tracePackageScripts(invocation: InvocationOf<'package-script'>, context: CallContext): Promise<void> {
    const { patterns, isWorkspaceWide, fallback } = invocation;
    const ownDirectory = resolvePath(context.directory, invocation.directory);
    const { matchesPath: matchesName } = compileGlobs(patterns.filter((pattern) => pattern.includes('*')));
    let hasScript = false;
    for (const packageDirectory of [ownDirectory, ...(isWorkspaceWide ? this.packageDirectories : [])]) {
      const manifestPath = await this.findManifest(packageDirectory);
      if (!manifestPath) continue;
      const scripts = selectKey(parseJsonTable((await this.readText(manifestPath)) ?? ''), ['scripts']);
      const reachedNames = this.packageScripts.get(manifestPath) ?? new Set();
      this.packageScripts.set(manifestPath, reachedNames);
      for (const name of [...patterns, ...Object.keys(scripts ?? {}).filter(matchesName)]) {
        const caller = isVerifyingName(name) || INSTALL_SCRIPTS.includes(name) ? 'verifying-task' : 'task';
        for (const scriptName of [`pre${name}`, name, `post${name}`]) {
          reachedNames.add(scriptName);
          const script = selectKey(scripts, [scriptName]);
          if (typeof script !== 'string') continue;
          hasScript = true;
          await this.traceScript(script, { ...context, directory: posix.dirname(manifestPath), caller });
        }
      }
    }
    if (!hasScript) await this.trace(parseInvocation(fallback), { ...context, directory: ownDirectory });
  }

  private async traceMake(
    { files, targets, ...invocation }: InvocationOf<'make'>,
    context: CallContext,
  ): Promise<void> {
    const directory = resolvePath(context.directory, invocation.directory);
    const texts = await Promise.all(files.map((file) => this.readText(resolvePath(directory, file))));
    const text = texts.find((candidate) => candidate !== null);
    // With no Makefile in the tree, the one that the doer adds is the deliverable.
    if (text === undefined) return;
    const { includes } = listRecipeLines(text, targets);
    this.addFiles(directory, [...files, ...includes]);
    const includedTexts = await Promise.all(includes.map((file) => this.readText(resolvePath(directory, file))));
    const caller = targets.some(isVerifyingName) ? 'verifying-task' : 'task';
    for (const line of listRecipeLines([text, ...includedTexts].join('\n'), targets).lines) {
      await this.traceScript(line, { ...context, directory, caller });
    }
  }

  private async traceRunner({ runner, paths }: InvocationOf<'runner'>, { directory }: CallContext): Promise<void> {
    this.addFiles(directory, paths.flatMap(listModuleFiles));
    for (const path of paths) if (path.includes('*')) this.globs.add(`./${resolvePath(directory, path)}`);
    const defaultFiles = CONFIGURATION_FILES[runner];
    if (!defaultFiles) return;
    for (const file of [...defaultFiles, ...paths.filter((path) => /config|rc\b/.test(path))]) {
      const path = resolvePath(directory, file);
      const text = await this.readText(path);
      // Vite's configuration is the product's, unless it has a section for vitest.
      if (text === null || (file.startsWith('vite.') && !/\btest\s*:/.test(text))) continue;
      this.files.add(path);
      this.addFiles(posix.dirname(path), listSetupFiles(text));
    }
    const manifest = parseJsonTable((await this.readText(posix.join(directory, 'package.json'))) ?? '');
    this.addFiles(directory, listSetupFiles(JSON.stringify(selectKey(manifest, [runner]) ?? null, null, 1)));
  }
}
