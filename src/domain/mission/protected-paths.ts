import { posix } from 'node:path';
import { ServiceError } from '../../common/errors.ts';
import { isPathWithin } from '../../common/paths/containment.ts';
import { compileGlobs, compileWorkspaceGlobs } from '../../common/paths/glob.ts';
import type { Offer } from './offer.ts';
import { CONFIG_FILE_NAME } from './repository-config.ts';
import type { SnapshotFile } from './snapshot-file.ts';

const MAX_WILDCARDS = 6;
const MAX_WILDCARDS_PER_SEGMENT = 3;
const MAX_BRACE_GROUPS = 10;
/** A placeholder for the hash of a file that existed and could not be hashed. It equals no real hash. */
const UNKNOWN_HASH = 'unknown';
/** Matches the file in the workspace and in each directory above it, one of which is the repository's root. */
const CONFIG_FILE_GLOB = `{${CONFIG_FILE_NAME},../${CONFIG_FILE_NAME}}`;

const countMatches = (text: string, pattern: RegExp): number => text.match(pattern)?.length ?? 0;

export function findGlobProblem(glob: string): string | null {
  if (/[?*+@!]\(/.test(glob)) return 'uses an extended glob such as @(a|b), which is not supported';
  if (/\{\w+\.\.\w+\}|\[\[:/.test(glob)) return 'uses a range in braces or a POSIX class, which is not supported';
  const wildcardsPerSegment = Math.max(...glob.split('/').map((segment) => countMatches(segment, /\*+/g)));
  const limits = [
    { count: countMatches(glob, /\*+/g), unit: 'wildcards', maximum: MAX_WILDCARDS },
    { count: wildcardsPerSegment, unit: 'wildcards in one path segment', maximum: MAX_WILDCARDS_PER_SEGMENT },
    { count: countMatches(glob, /\{/g), unit: 'brace groups', maximum: MAX_BRACE_GROUPS },
  ];
  const exceeded = limits.find(({ count, maximum }) => count > maximum);
  return exceeded ? `has ${exceeded.count} ${exceeded.unit}; the maximum is ${exceeded.maximum}` : null;
}

/** Validates `globs` as typed, and makes them relative to `workspace`. */
export function normalizeProtectGlobs(globs: readonly string[], workspace: string): string[] {
  return globs.map((typed, index) => {
    const trimmed = typed.trim();
    const relativeGlob = isPathWithin(workspace, trimmed)
      ? `./${trimmed.slice(workspace.length + 1) || '**'}`
      : trimmed;
    const glob = relativeGlob.replace(/\/+$/, '');
    const problem = findGlobProblem(glob);
    if (problem) {
      const message = `protect[${index}] ${JSON.stringify(typed)} ${problem}.`;
      throw new ServiceError(
        'invalid',
        'bad-protect',
        message,
        'Use *, **, ?, [a-z] and {a,b}, or give several globs.',
      );
    }
    if (glob === '.') return '**';
    if (glob && !/^[/!]|(^|\/)\.\.(\/|$)/.test(glob)) return glob;
    const message = `\`protect\` has the glob ${JSON.stringify(typed)}, which matches no path inside the workspace.`;
    throw new ServiceError(
      'invalid',
      'bad-protect',
      message,
      'Give paths or globs under it, such as test/** or *.lock.',
    );
  });
}

/** A list that is read as one glob would match one oddly named file, and none of those listed. */
export const resemblesGlobList = (glob: string): boolean =>
  /[,;\n]|\.\w+\s+\S|\*\s+\S/.test(glob.replace(/\{.*\}|\[[^\]]*\]/g, ''));

export function listProtectWarnings(globs: readonly string[]): string[] {
  return globs.flatMap((glob, index) => {
    if (!resemblesGlobList(glob)) return [];
    return `protect[${index}] ${JSON.stringify(glob)} is read as one glob, not as a list. Give each glob separately, or as {a,b}.`;
  });
}

/** The files that a chain of tries has changed so far, each with its hash before the first try. */
export function accumulateChangedFiles(
  inherited: Offer['inherited'],
  files: readonly SnapshotFile[],
): Offer['inherited'] {
  const originals = new Map(inherited.map(({ path, original }) => [path, original]));
  for (const { path, change, hash, before } of files) {
    if (change === 'unchanged') continue;
    if (!originals.has(path)) originals.set(path, change === 'added' ? null : (before ?? UNKNOWN_HASH));
    else if (originals.get(path) === hash) originals.delete(path);
  }
  return [...originals].map(([path, original]) => ({ path, original }));
}

/** An offer's `protect`, and `xmesh.toml` even if it does not exist. A per-mission directory has no such file. */
export const listProtectedGlobs = ({ protect, place }: Pick<Offer, 'protect' | 'place'>): string[] =>
  place === 'own' ? protect : [...protect, CONFIG_FILE_GLOB];

const listChangedPaths = ({ inherited }: Offer, files: readonly SnapshotFile[]): string[] =>
  accumulateChangedFiles(inherited, files).map(({ path }) => path);

/** The protected paths that this try and its earlier tries have changed and not restored. */
export function listChangedProtectedPaths(offer: Offer, files: readonly SnapshotFile[]): string[] {
  const workspacePrefix = offer.configured ? posix.relative(offer.configured.root, offer.workspace) : '';
  return listChangedPaths(offer, files).filter(
    compileWorkspaceGlobs(listProtectedGlobs(offer), workspacePrefix).matchesPath,
  );
}

/** Whether this try or an earlier one has changed `xmesh.toml` and not restored it. */
export const hasChangedConfigFile = (offer: Offer, files: readonly SnapshotFile[]): boolean =>
  listChangedPaths(offer, files).some(compileGlobs([CONFIG_FILE_GLOB]).matchesPath);
