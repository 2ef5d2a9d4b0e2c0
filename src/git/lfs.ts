import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { createEventLoopYielder } from '../common/concurrency/event-loop-yielder.ts';
import { syncPaths } from '../filesystem/durability.ts';
import { cloneFile, lstatWithin, tryLstat } from '../filesystem/file-operations.ts';
import { encodeBytes } from '../filesystem/path-encoding.ts';
import { type GitRunner, type Repository, splitPaths } from './git-runner.ts';
import { type GitSettings, getSettingValue } from './git-settings.ts';
import { listObjects } from './objects.ts';

const MAX_POINTER_BYTES = 1024;
const POINTER = /^oid sha256:([0-9a-f]{64})\r?\nsize (\d+)\r?$/gm;

/** `lfsStorages` are directories such as `.git/lfs`. The filter that `git` runs uses only the first. */
type LfsContext = { git: GitRunner; lfsStorages: readonly [string, ...string[]] };
type LfsObject = { relativePath: string; source: string; size: number };

export const getRepositoryLfsStorage = (repository: Repository, settings: GitSettings): string =>
  resolve(repository.commonDir, getSettingValue(settings, 'lfs.storage') || 'lfs');

const hasLfsObjects = ({ lfsStorages }: LfsContext): boolean =>
  lfsStorages.some((storage) => fs.existsSync(join(storage, 'objects')));

/** The objects of the pointers in `text`, except those that no storage has. */
const findLocalObjects = ({ lfsStorages }: LfsContext, text: string): LfsObject[] =>
  [...text.matchAll(POINTER)].flatMap(([, oid = '', sizeText]) => {
    const relativePath = join('objects', oid.slice(0, 2), oid.slice(2, 4), oid);
    const size = Number(sizeText);
    const source = lfsStorages
      .map((storage) => join(storage, relativePath))
      .find((path) => {
        const stats = tryLstat(path);
        return stats?.isFile() && stats.size === size;
      });
    return source ? { relativePath, source, size } : [];
  });

/** Copies to `targetStorage` the LFS objects that it lacks of the pointers in `revisionRange`. */
export async function copyLfsObjects(
  context: LfsContext,
  revisionRange: readonly string[],
  targetStorage: string,
): Promise<void> {
  if (!hasLfsObjects(context)) return;
  const filters = [
    `--filter=blob:limit=${MAX_POINTER_BYTES}`,
    '--filter=object:type=blob',
    '--filter-provided-objects',
  ];
  const smallBlobs = await listObjects(context.git, [...filters, ...revisionRange]);
  const blobContents = await context.git(['cat-file', '--batch'], { input: smallBlobs });
  for (const { relativePath, source, size } of findLocalObjects(context, blobContents)) {
    const target = join(targetStorage, relativePath);
    if (tryLstat(target)?.size === size) continue;
    const stagedPath = join(targetStorage, 'tmp', randomUUID());
    for (const path of [target, stagedPath]) fs.mkdirSync(dirname(path), { recursive: true });
    await cloneFile(source, stagedPath, size);
    await syncPaths([stagedPath]);
    fs.renameSync(stagedPath, target);
    await syncPaths([dirname(target), dirname(dirname(target)), join(targetStorage, 'objects')]);
  }
}

/**
 * Deletes the pointer files in `directory` whose objects are local, links those objects into the filter's storage, and
 * returns the files' paths. Checking these paths out again cannot start a download. `paths` defaults to the whole index.
 */
export async function prepareLfsSmudge(
  context: LfsContext,
  directory: string,
  paths?: ReadonlySet<string>,
): Promise<string[]> {
  if (!hasLfsObjects(context)) return [];
  const yielder = createEventLoopYielder();
  const preparedPaths: string[] = [];
  for (const path of splitPaths(await context.git(['ls-files', '-z', '--', ':(attr:filter=lfs)']))) {
    if (yielder.shouldYield()) await yielder.yieldControl();
    const stats = !paths || paths.has(path) ? lstatWithin(directory, path) : null;
    if (!stats?.isFile() || stats.size >= MAX_POINTER_BYTES) continue;
    const pointerFile = encodeBytes(join(directory, path));
    const [object] = findLocalObjects(context, fs.readFileSync(pointerFile, 'latin1'));
    if (!object) continue;
    const linkPath = join(context.lfsStorages[0], object.relativePath);
    fs.mkdirSync(dirname(linkPath), { recursive: true });
    if (!tryLstat(linkPath)) fs.symlinkSync(object.source, linkPath);
    fs.rmSync(pointerFile);
    preparedPaths.push(path);
  }
  return preparedPaths;
}
