import { dirname, isAbsolute, join, relative, resolve } from 'node:path';
import { z } from 'zod';
import { isPathWithin } from '../common/paths/containment.ts';
import { compileGlobs } from '../common/paths/glob.ts';
import { getHomeDirectory } from '../config/root-paths.ts';
import { listDirectory, tryFileOperation, tryLstat } from '../filesystem/file-operations.ts';
import { findRepository } from '../git/git-runner.ts';
import type { Environment } from './mind-host.ts';
import { readCliConfig } from './vendor-cli/cli-config.ts';

// Claude Code's settings files are outside its back end because a file that they deny is hidden from Codex too.

export const getClaudeHome = (env: Environment): string =>
  resolve(env.CLAUDE_CONFIG_DIR || join(getHomeDirectory(env), '.claude'));

/** Commands need these directories, and their packages hold many files that match a rule such as `*.pem`. */
export const DEPENDENCY_DIRECTORY_NAMES = ['node_modules', '.venv', 'venv'];

const PATH_RULE = /^(Read|Edit)\((.+)\)$/s;
const WILDCARD = /[*?[{\\]/;

const settingsSchema = z.object({
  effortLevel: z.string().optional().catch(undefined),
  permissions: z.object({ deny: z.array(z.string()).default([]) }).optional(),
});

/** The user's and the project's settings that apply to one workspace. */
export interface WorkspaceSettings {
  effortLevel: string | undefined;
  /** The rules of `permissions.deny`, in a form that does not depend on the file that they came from. */
  denyRules: string[];
  /** The files that were ignored because they cannot be parsed, as Claude Code ignores them. */
  invalidFiles: string[];
  /** Whether a `Read` rule denies the absolute `path`. */
  isReadDenied(path: string): boolean;
  /** The existing files and directories that `Read` rules deny. */
  listDeniedPaths(): string[];
}

/** Converts a rule's `pattern`, in .gitignore syntax, to an absolute glob. `/path` is relative to `sourceDirectory`. */
function toAbsoluteGlob(pattern: string, directory: string, sourceDirectory: string, home: string): string {
  if (pattern.startsWith('//')) return resolve(pattern);
  if (pattern.startsWith('~/')) return resolve(home, pattern.slice(2));
  if (pattern.startsWith('/')) return resolve(sourceDirectory, pattern.slice(1));
  const matchesAtAnyDepth = !/\/./.test(pattern.replace(/^\.\//, ''));
  return resolve(directory, matchesAtAnyDepth ? '**' : '', pattern);
}

/** The nearest directory above the first wildcard of `glob`, or `glob` itself if it has none. */
const getGlobBase = (glob: string): string => (WILDCARD.test(glob) ? getGlobBase(dirname(glob)) : glob);

/** `searchRoots` bounds a search at any depth, which could otherwise cover the whole file system. */
function createPathMatcher(absoluteGlobs: readonly string[], searchRoots: readonly string[]) {
  const globs = absoluteGlobs.map((glob) => glob.replace(/(?<!\*)\/\*\*$/, ''));
  const matcher = compileGlobs(globs.map((glob) => `.${glob}`));
  const shallowGlobs = globs.filter((glob) => !glob.includes('**'));

  function listMatches(path: string, globMatcher = matcher): string[] {
    if (path.split('/').some((name) => DEPENDENCY_DIRECTORY_NAMES.includes(name))) return [];
    if (globMatcher.matchesPath(path.slice(1))) return [path];
    if (path.endsWith('/.git') || !globMatcher.mayMatchBelow(path.slice(1)) || !tryLstat(path)?.isDirectory())
      return [];
    const names = tryFileOperation(() => listDirectory(path)) ?? [];
    return names.flatMap((name) => listMatches(join(path, name), globMatcher));
  }

  return {
    isReadDenied: (path: string) => isAbsolute(path) && matcher.matchesPath(path.slice(1)),
    listDeniedPaths: () => [
      ...searchRoots.flatMap((root) => listMatches(root)),
      ...shallowGlobs.flatMap((glob) => listMatches(getGlobBase(glob), compileGlobs([`.${glob}`]))),
    ],
  };
}

/**
 * Reads the settings from the user's own `workspace`, so that a doer cannot weaken them in its working copy. A rule
 * for a path in the repository applies to each of `workspaceCopies` too.
 */
export function readWorkspaceSettings(
  env: Environment,
  workspace: string,
  workspaceCopies: readonly string[],
): WorkspaceSettings {
  const root = findRepository(workspace)?.root ?? workspace;
  const subdirectorySuffix = workspace.slice(root.length);
  // A reviewer's snapshot has only the workspace, while a worktree has the whole repository.
  const getCopyRoot = (copy: string) =>
    copy.endsWith(subdirectorySuffix) ? copy.slice(0, copy.length - subdirectorySuffix.length) : copy;
  const listGlobCopies = (glob: string) =>
    workspaceCopies.flatMap((copy) => {
      if (isPathWithin(workspace, glob)) return join(copy, relative(workspace, glob));
      return isPathWithin(root, glob) ? join(getCopyRoot(copy), relative(root, glob)) : [];
    });
  const sources = [
    { file: join(getClaudeHome(env), 'settings.json'), directory: workspace, sourceDirectory: getClaudeHome(env) },
    ...[...new Set([root, workspace])].flatMap((directory) =>
      ['settings.json', 'settings.local.json'].map((name) => ({
        file: join(directory, '.claude', name),
        directory,
        sourceDirectory: directory,
      })),
    ),
  ];
  const denyRules = new Set<string>();
  const readGlobs = new Set<string>();
  const invalidFiles: string[] = [];
  let effortLevel: string | undefined;
  for (const { file, directory, sourceDirectory } of sources) {
    let settings: z.infer<typeof settingsSchema>;
    try {
      settings = readCliConfig(file, JSON.parse, settingsSchema);
    } catch {
      invalidFiles.push(file);
      continue;
    }
    effortLevel = settings.effortLevel ?? effortLevel;
    for (const rule of settings.permissions?.deny ?? []) {
      const [, tool, pattern] = PATH_RULE.exec(rule) ?? [];
      // In one merged list, an exception would also lift the rules of another file.
      if (pattern?.startsWith('!')) continue;
      if (!pattern || !/^\/[^/]/.test(pattern)) denyRules.add(rule);
      if (!pattern) continue;
      const glob = toAbsoluteGlob(pattern, directory, sourceDirectory, getHomeDirectory(env));
      for (const copy of [glob, ...listGlobCopies(glob)]) {
        if (tool === 'Read') readGlobs.add(copy);
        // Claude would search the dependencies for an absolute `**` before every command.
        if (!/\*\*./.test(copy) || pattern.startsWith('/')) denyRules.add(`${tool}(/${copy})`);
      }
    }
  }
  const searchRoots = [...new Set([root, ...workspaceCopies.map(getCopyRoot)])];
  return { effortLevel, denyRules: [...denyRules], invalidFiles, ...createPathMatcher([...readGlobs], searchRoots) };
}
