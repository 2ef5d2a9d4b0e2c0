import { join, relative } from 'node:path';
import { z } from 'zod';
import { createEventLoopYielder } from '../../common/concurrency/event-loop-yielder.ts';
import { isPathWithin } from '../../common/paths/containment.ts';
import { compileWorkspaceGlobs, type GlobMatcher } from '../../common/paths/glob.ts';
import {
  listDirectory,
  lstatWithin,
  readFileWithHash,
  tryFileOperation,
  tryLstat,
} from '../../filesystem/file-operations.ts';
import { tryRealPath } from '../../filesystem/real-paths.ts';
import { createFileNode, fileNodeSchema, matchesStat, type SaveFile } from './directory-scan.ts';
import type { ChangeCandidate, FileVersion } from './snapshot.ts';

// Protected files are listed by walking the directories, without asking git: an ignore rule, be it the user's or one
// that the doer adds, must not hide a change to one.

/** Once this much is hashed, further files are compared by their metadata alone. */
const MAX_HASHED_BYTES = 256 * 1024 * 1024;
/** Any test run writes to these, so they are protected only by a glob that names them. */
const TOOL_CACHE =
  /^(node_modules|\.?venv|__pycache__|\.(pytest|mypy|ruff)_cache|\.hypothesis|\.tox|\.cache|\.gradle|\.nyc_output|\.DS_Store)$/;
/** The same holds for build output, unless the doer has changed the ignore rules. */
const BUILD_OUTPUT = /(?<=^|\/)(dist|build|target|coverage|tmp|obj)(?=\/)|\.(log|pyc|o|class|tsbuildinfo|coverage)$/g;

export const protectedFilesSchema = z.array(z.tuple([z.string(), fileNodeSchema]));
/** Each protected file's metadata, by its path relative to the workspace. */
export type ProtectedFiles = z.infer<typeof protectedFilesSchema>;
/** `workspace` is `root` or lies below it. `globs` are relative to `workspace`. */
export type ProtectedScope = { root: string; workspace: string; globs: readonly string[] };

const isNamedByGlob = (name: string, globs: readonly string[]): boolean => globs.some((glob) => glob.includes(name));

/** The target of `link`, if it is inside `root` and is not protected under its own path. */
function resolveUnprotectedTarget({ root, workspace }: ProtectedScope, matcher: GlobMatcher, link: string) {
  const target = tryRealPath(link);
  if (!target || !isPathWithin(root, target) || isPathWithin(target, link)) return null;
  return matcher.matchesPath(relative(workspace, target)) ? null : target;
}

/** A protected path that is a link, or lies under one, protects the file that it leads to. Links are followed once. */
async function walkProtectedFiles(scope: ProtectedScope, saveFile?: SaveFile): Promise<Map<string, FileVersion>> {
  const { root, workspace, globs } = scope;
  const matcher = compileWorkspaceGlobs(globs, relative(root, workspace));
  const yielder = createEventLoopYielder();
  const versions = new Map<string, FileVersion>();
  const directories = globs.length > 0 && tryLstat(root)?.isDirectory() ? [root] : [];
  const linkedDirectories = new Set<string>();
  for (const directory of directories) {
    const prefix = relative(workspace, directory);
    const isUnderLink = linkedDirectories.has(directory);
    for (const name of tryFileOperation(() => listDirectory(directory)) ?? []) {
      if (yielder.shouldYield()) await yielder.yieldControl();
      const absolutePath = join(directory, name);
      const path = join(prefix, name);
      const leadsToWorkspace = isPathWithin(absolutePath, workspace);
      if (name === '.git' || (TOOL_CACHE.test(name) && !isNamedByGlob(name, globs) && !leadsToWorkspace)) continue;
      const isLink = !isUnderLink && tryLstat(absolutePath)?.isSymbolicLink();
      const source = (isLink && resolveUnprotectedTarget(scope, matcher, absolutePath)) || absolutePath;
      const stats = tryLstat(source);
      if (stats?.isDirectory()) {
        if (leadsToWorkspace || matcher.mayMatchBelow(path)) directories.push(absolutePath);
        if (isLink || isUnderLink) linkedDirectories.add(absolutePath);
      } else if (matcher.matchesPath(path)) {
        const node = await createFileNode(source, stats, saveFile);
        if (node) versions.set(path, { node, source });
      }
    }
  }
  return versions;
}

export async function listProtectedFiles(scope: ProtectedScope): Promise<ProtectedFiles> {
  let hashedBytes = 0;
  const hashFile: SaveFile = async (path, bytes) => {
    if (hashedBytes + bytes > MAX_HASHED_BYTES) return { copy: null };
    hashedBytes += bytes;
    return { copy: null, hash: (await readFileWithHash(path))?.hash };
  };
  return [...(await walkProtectedFiles(scope, hashFile))].map(([path, { node }]) => [path, node]);
}

/** The protected files that may differ from `baseline`, other than the `reportedPaths` that git has found changed. */
export async function findHiddenProtectedChanges(
  scope: ProtectedScope,
  baseline: ProtectedFiles,
  reportedPaths: ReadonlySet<string>,
): Promise<ChangeCandidate[]> {
  const baselineNodes = new Map(baseline);
  const currentVersions = await walkProtectedFiles(scope);
  const candidates: ChangeCandidate[] = [];
  for (const path of new Set([...baselineNodes.keys(), ...currentVersions.keys()])) {
    const before = baselineNodes.get(path);
    const after = currentVersions.get(path) ?? null;
    const stats = before && after?.source && tryLstat(after.source);
    if (reportedPaths.has(path) || (before && stats && matchesStat(before, stats))) continue;
    candidates.push({
      path,
      before: before ? { node: before, source: null } : null,
      after,
      wasIgnored: true,
      // The rules for confidential files go by path, and this may be a link to such a file.
      isConfidential:
        after !== null && !lstatWithin(scope.root, relative(scope.root, join(scope.workspace, path)))?.isFile(),
    });
  }
  const changedPaths = [...reportedPaths, ...candidates.map(({ path }) => path)];
  if (changedPaths.some((path) => /(^|\/)\.gitignore$/.test(path))) return candidates;
  return candidates.filter(({ path }) =>
    (path.match(BUILD_OUTPUT) ?? []).every((name) => isNamedByGlob(name, scope.globs)),
  );
}
