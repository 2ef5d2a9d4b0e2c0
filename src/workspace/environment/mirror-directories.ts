import { isUtf8 } from 'node:buffer';
import fs, { type Stats } from 'node:fs';
import { dirname, isAbsolute, join, relative, resolve } from 'node:path';
import { createEventLoopYielder } from '../../common/concurrency/event-loop-yielder.ts';
import { isPathWithin } from '../../common/paths/containment.ts';
import {
  cloneFile,
  ignoreInaccessible,
  listDirectory,
  readLinkTarget,
  removeTree,
  tryFileOperation,
  tryLstat,
} from '../../filesystem/file-operations.ts';
import { encodeBytes } from '../../filesystem/path-encoding.ts';
import { getStatSignature } from '../snapshot/directory-scan.ts';

/**
 * Entry-point scripts and editable installs contain the checkout's absolute path, which must be rewritten in the clone.
 */
const MAY_CONTAIN_CHECKOUT_PATH = /\/\.?bin\/[^/]+$|\.(pth|egg-link)$|\/__editable__[^/]*\.py$|\/pyvenv\.cfg$/;
const MAX_REWRITTEN_FILE_BYTES = 256 * 1024;

const formatSignature = ({ ino, size, mtimeMs, ctimeMs }: Pick<Stats, 'ino' | 'size' | 'mtimeMs' | 'ctimeMs'>) =>
  `${ino} ${size} ${Math.round(mtimeMs * 1000)} ${Math.round(ctimeMs * 1000)}`;

export interface MirrorRequest {
  sourceRoot: string;
  targetRoot: string;
  /** The paths to copy, relative to both roots. */
  roots: readonly string[];
  /** The absolute path that the files use for their tree, and that the copies replace. Null copies them verbatim. */
  originalRoot: string | null;
}

/**
 * Makes each of `roots` in `targetRoot` equal to the one in `sourceRoot`, and returns the files' stat signatures. Files
 * that still match `previousSignatures` are not copied.
 */
export async function mirrorDirectories(
  { sourceRoot, targetRoot, roots, originalRoot }: MirrorRequest,
  previousSignatures: readonly string[],
): Promise<string[]> {
  const yielder = createEventLoopYielder();
  const previousSignaturesByPath = new Map<string | undefined, string | undefined>();
  for (let index = 0; index < previousSignatures.length; index += 2)
    previousSignaturesByPath.set(previousSignatures[index], previousSignatures[index + 1]);
  const signatures: string[] = [];

  function rewriteLinkTarget(source: string, path: string, dependencyRoot: string): string {
    const target = readLinkTarget(source);
    const destination = resolve(dirname(source), target);
    if (originalRoot === null || (isPathWithin(dependencyRoot, destination) && !isAbsolute(target))) return target;
    const root = [sourceRoot, originalRoot].find((candidate) => isPathWithin(candidate, destination));
    return root ? relative(dirname(join(root, path)), destination) || '.' : destination;
  }

  async function copyFile(source: string, path: string, stats: Stats): Promise<void> {
    const target = `${targetRoot}/${path}`;
    const signature = formatSignature(getStatSignature(stats));
    const content =
      originalRoot !== null && MAY_CONTAIN_CHECKOUT_PATH.test(path) && stats.size < MAX_REWRITTEN_FILE_BYTES
        ? fs.readFileSync(encodeBytes(source))
        : null;
    if (originalRoot !== null && content?.includes(originalRoot) && isUtf8(content)) {
      const [head, ...rest] = content.toString().split(originalRoot);
      const text = head + rest.map((part) => (/^[\w.-]/.test(part) ? originalRoot : targetRoot) + part).join('');
      return fs.writeFileSync(encodeBytes(target), text, { mode: stats.mode });
    }
    await cloneFile(source, target, stats.size);
    // The clone gets the original's mtime, so that even a write within the same clock tick changes its signature.
    fs.utimesSync(encodeBytes(target), stats.atimeMs / 1000, stats.mtimeMs / 1000);
    signatures.push(path, `${signature} ${formatSignature(fs.lstatSync(encodeBytes(target)))}`);
  }

  async function mirrorEntry(source: string, path: string, dependencyRoot: string, mayExist: boolean): Promise<void> {
    if (yielder.shouldYield()) await yielder.yieldControl();
    const target = `${targetRoot}/${path}`;
    const stats = tryLstat(source);
    const cloneStats = mayExist ? tryLstat(target) : null;
    const signature = stats?.isFile() && cloneStats ? `${formatSignature(stats)} ${formatSignature(cloneStats)}` : null;
    if (signature && previousSignaturesByPath.get(path) === signature) {
      signatures.push(path, signature);
      return;
    }
    const isReused = stats?.isDirectory() && cloneStats?.mode === (stats.mode | 0o700);
    if (cloneStats && !isReused) await removeTree(target);
    // A `.git` file points at the user's repository.
    if (stats?.isFile() && !path.endsWith('/.git')) await copyFile(source, path, stats).catch(ignoreInaccessible);
    if (stats?.isSymbolicLink())
      fs.symlinkSync(encodeBytes(rewriteLinkTarget(source, path, dependencyRoot)), encodeBytes(target));
    if (!stats?.isDirectory()) return;
    const names = new Set(tryFileOperation(() => listDirectory(source)));
    if (isReused) {
      for (const name of listDirectory(target)) {
        if (!names.has(name)) await removeTree(`${target}/${name}`);
      }
    } else {
      fs.mkdirSync(encodeBytes(target), { mode: stats.mode | 0o700 });
    }
    for (const name of names)
      await mirrorEntry(`${source}/${name}`, `${path}/${name}`, dependencyRoot, isReused === true);
  }

  for (const root of roots) {
    // A root that is a link is copied, or writes would reach its target. A link that leaves the checkout is not
    // followed.
    const source = tryFileOperation(() => fs.realpathSync(join(sourceRoot, root)));
    if (source && source !== sourceRoot && isPathWithin(sourceRoot, source))
      await mirrorEntry(source, root, source, true);
    else await removeTree(join(targetRoot, root));
  }
  return signatures;
}
