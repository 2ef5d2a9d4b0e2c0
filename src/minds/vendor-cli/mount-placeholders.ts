import { lstatSync, mkdirSync, readFileSync, rmdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { findRepository, type Repository } from '../../git/git-runner.ts';

// The vendors' sandboxes protect these paths by mounting over them, and create empty placeholders for those that do not
// exist. Some placeholders always remain, and the rest remain if a command is interrupted. Children are listed before
// their parents, which is the order of removal.
const SANDBOX_MARKER_FILE = '.claude-sandbox-noreplace';
const joinEach = (directory: string, names: string) => names.split(' ').map((name) => join(directory, name));
const listCheckoutPlaceholders = (root: string) => joinEach(root, '.claude/.cc-writes .claude');
const listWritableDirectoryPlaceholders = (directory: string) => [
  ...joinEach(`${directory}/.claude`, 'agents commands hooks output-styles routines skills workflows'),
  ...joinEach(`${directory}/.claude`, 'launch.json loop.md scheduled_tasks.json settings.json settings.local.json'),
  ...listCheckoutPlaceholders(directory),
  ...joinEach(directory, '.bashrc .bash_profile .zshrc .zprofile .profile .gitconfig .gitmodules .ripgreprc .mcp.json'),
  ...joinEach(directory, '.vscode .idea .git .codex .agents .aws'),
];
const listGitDirectoryPlaceholders = (directory: string) => [
  ...joinEach(directory, 'NOTES_MERGE_WORKTREE config.worktree glab-cli remotes objects/info/alternates'),
  ...joinEach(directory, 'lfs/tmp lfs objects/info/commit-graphs objects/info info').flatMap((path) => [
    join(path, SANDBOX_MARKER_FILE),
    path,
  ]),
];
const listRepositoryPlaceholders = ({ root, gitDir, commonDir }: Repository) => [
  ...[root, dirname(commonDir)].flatMap(listCheckoutPlaceholders),
  ...[gitDir, commonDir].flatMap(listGitDirectoryPlaceholders),
];

/** The manifests that list each path. Worktrees of one repository share placeholders, so the last doer removes them. */
const manifestsByPath = new Map<string, Set<string>>();

function tryLstat(path: string) {
  try {
    return lstatSync(path, { throwIfNoEntry: false });
  } catch {
    // An inaccessible path is treated as missing.
    return undefined;
  }
}

function removeIfEmpty(path: string): void {
  const stat = tryLstat(path);
  try {
    if (stat?.isDirectory()) rmdirSync(path);
    else if (stat?.isFile() && (stat.size === 0 || path.endsWith(SANDBOX_MARKER_FILE))) rmSync(path);
  } catch {
    // The directory is not empty, so it is not a placeholder.
  }
}

/** The patterns that make git ignore the placeholders in `root` and `cwd`. */
export const formatPlaceholderExcludes = (root: string, cwd: string): string =>
  [...new Set([root, cwd])]
    .flatMap(listWritableDirectoryPlaceholders)
    .filter((path) => !tryLstat(path))
    .map((path) => relative(root, path).replace(/[*?[\\]/g, '\\$&'))
    .map((pattern) => `/${pattern}\n`)
    .join('');

/** Removes the empty placeholders listed in `manifestPath`. A retry calls it first, because a crash skips it. */
export function removeMountPlaceholders(manifestPath: string): void {
  if (!tryLstat(manifestPath)) return;
  for (const path of readFileSync(manifestPath, 'utf8').split('\0')) {
    const manifests = manifestsByPath.get(path);
    manifests?.delete(manifestPath);
    if (manifests?.size) continue;
    manifestsByPath.delete(path);
    removeIfEmpty(path);
  }
  rmSync(manifestPath, { force: true });
}

/** Writes the paths at which placeholders may appear to `manifestPath`. The user's existing paths are excluded. */
export function recordMountPlaceholders(
  cwd: string,
  writableDirectories: readonly string[],
  manifestPath: string,
): void {
  const repository = findRepository(cwd);
  const paths = [
    ...[...new Set([cwd, ...writableDirectories])].flatMap(listWritableDirectoryPlaceholders),
    ...(repository ? listRepositoryPlaceholders(repository) : []),
  ];
  mkdirSync(dirname(manifestPath), { recursive: true, mode: 0o700 });
  const expected = paths.filter((path) => manifestsByPath.has(path) || !tryLstat(path));
  writeFileSync(manifestPath, expected.join('\0'));
  for (const path of expected)
    manifestsByPath.set(path, (manifestsByPath.get(path) ?? new Set<string>()).add(manifestPath));
}
