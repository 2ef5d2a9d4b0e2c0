import { existsSync, realpathSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { doPathsOverlap, isPathWithin } from '../../common/paths/containment.ts';
import { compileGlobs } from '../../common/paths/glob.ts';
import { expandHome } from '../../common/paths/home-path.ts';
import { findGlobProblem, resemblesGlobList } from '../../domain/mission/protected-paths.ts';
import { rejectValue } from './value-error.ts';

export interface PathContext {
  /** The real path of the directory that holds `xmesh.toml`. */
  root: string;
  home: string;
  /** The paths that the sandbox hides from every mission. */
  hiddenPaths: readonly string[];
}

/** They expose the host's processes and devices. */
const KERNEL_PATHS = ['/proc', '/dev'];

const resolveLinks = (path: string): string => (existsSync(path) ? realpathSync(path) : path);

function assertPortablePath(entry: string): void {
  if (/\p{Cc}/u.test(entry)) rejectValue('has a control character. Give one path in each entry, with / as separator.');
  if (/\\[\w.*]/.test(entry)) rejectValue('has a backslash. Use / as the separator.');
  if (/^\$|\$\{/.test(entry)) rejectValue('names a variable, which is not expanded. Write the path itself.');
}

/** Returns a glob relative to `root`. As in .gitignore, a leading `/` anchors it there. */
export function parseGlobEntry(entry: string, { root, home }: PathContext): string {
  assertPortablePath(entry);
  const expanded = expandHome(entry, home);
  const isUnderRoot = isPathWithin(root, expanded);
  const [, firstSegment = ''] = expanded.split('/');
  // `/etc/hosts` is a path of the host, and `/test` is one of the repository.
  const isHostPath =
    expanded.startsWith('/') && existsSync(expanded) && !existsSync(join(root, firstSegment)) && !isUnderRoot;
  if (isHostPath || (expanded !== entry && !isUnderRoot) || /(^|[/{,])\.\.([/},]|$)/.test(entry)) {
    rejectValue("leaves the repository. Give a path relative to the repository's root.");
  }
  if (entry.startsWith('!')) rejectValue('is a negation, which is not supported.');
  if (resemblesGlobList(entry)) rejectValue('may be one glob or several. Give a list, as in ["a", "b"].');
  const glob = (isUnderRoot ? expanded.slice(root.length) : expanded).replace(/^\//, './').replace(/\/+$/, '');
  const problem = findGlobProblem(glob);
  if (problem) rejectValue(`${problem}.`);
  return glob === '.' || glob === '' ? '**' : glob;
}

export function parseCopyEntry(entry: string, context: PathContext): string {
  const { root, hiddenPaths } = context;
  const glob = parseGlobEntry(entry, context);
  if (glob.split('/').includes('.git')) rejectValue("names git's own directory.");
  const target = resolveLinks(join(root, glob));
  if (!isPathWithin(root, target)) rejectValue('leaves the repository through a symbolic link. Use read_paths.');
  const { matchesPath } = compileGlobs([glob]);
  const exposedPath = hiddenPaths.find(
    (hidden) => isPathWithin(root, hidden) && (doPathsOverlap(hidden, target) || matchesPath(relative(root, hidden))),
  );
  return exposedPath ? rejectValue(`would expose ${exposedPath}, which no mission may read.`) : glob;
}

/** Returns a path that is absolute or starts with `~/`. A relative `entry` is resolved against `root`. */
export function parseReadPathEntry(entry: string, { root, home, hiddenPaths }: PathContext): string {
  assertPortablePath(entry);
  if (/[*?]|^~[^/]/.test(entry)) rejectValue('has a wildcard or ~user, which is not expanded. Name a directory.');
  const path = resolve(root, expandHome(entry, home));
  const target = resolveLinks(path);
  // A doer can replace a path inside the repository with a link to any other.
  if (isPathWithin(root, path) || isPathWithin(root, target)) {
    rejectValue('is inside the repository. For an ignored file, use copy.');
  }
  const exposedPath = [...hiddenPaths, ...KERNEL_PATHS].find(
    (hidden) => doPathsOverlap(hidden, path) || doPathsOverlap(resolveLinks(hidden), target),
  );
  if (exposedPath) rejectValue(`would expose ${exposedPath}, which no mission may read.`);
  return entry.startsWith('~') && isPathWithin(home, path) ? `~/${relative(home, path)}` : path;
}
