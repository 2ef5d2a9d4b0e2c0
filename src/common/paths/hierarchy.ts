import { dirname } from 'node:path';
import { isPathWithin } from './containment.ts';

/** The directories above a path, nearest first, without the root. */
export const listAncestorDirectories = (path: string): string[] =>
  dirname(dirname(path)) === dirname(path) ? [] : [dirname(path), ...listAncestorDirectories(dirname(path))];

/** Removes duplicates, and each path that lies under another of `paths`. */
export const removeNestedPaths = (paths: readonly string[]): string[] =>
  [...new Set(paths)].filter((path) => !paths.some((otherPath) => otherPath !== path && isPathWithin(otherPath, path)));
