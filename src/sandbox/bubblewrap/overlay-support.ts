import { mkdirSync, mkdtempSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { isPathWithin } from '../../common/paths/containment.ts';
import { removeTree, tryFileOperation } from '../../filesystem/file-operations.ts';
import { createBind, formatMounts, type Mount } from './mounts.ts';
import { probeBubblewrap } from './probe.ts';

/**
 * Whether `lowerDirectory` can be an overlay's lower layer, with an upper layer in `upperParent` or, by default, in
 * memory.
 */
export type OverlaySupport = (lowerDirectory: string, upperParent?: string) => Promise<boolean>;

/** An overlay does not show a mount below it, and in a user namespace it refuses such a directory. */
const hasMountBelow = (directory: string): boolean =>
  readFileSync('/proc/self/mounts', 'utf8')
    .split('\n')
    .map((line) => (line.split(' ')[1] ?? '').replaceAll('\\040', ' '))
    .some((mountPoint) => mountPoint !== directory && isPathWithin(directory, mountPoint));

async function probeOverlay(program: string, lowerDirectory: string, upperParent?: string): Promise<boolean> {
  const overlay: Mount = { kind: 'overlay', target: '/sys', lowerDirectories: [lowerDirectory] };
  const probe = async (mount: Mount) =>
    (await probeBubblewrap(program, formatMounts([createBind('/'), mount], []))) === null;
  if (upperParent === undefined) return probe(overlay);
  const probeDirectory = mkdtempSync(join(upperParent, '.probe-'));
  try {
    const upper = { directory: join(probeDirectory, 'upper'), workDirectory: join(probeDirectory, 'work') };
    for (const directory of Object.values(upper)) mkdirSync(directory);
    return await probe({ ...overlay, upper });
  } finally {
    await removeTree(probeDirectory);
  }
}

/** Overlays need bubblewrap 0.11, Linux 5.11 and suitable file systems, so each pair of file systems is probed once. */
export function createOverlaySupport(program: string): OverlaySupport {
  const resultsByDevices = new Map<string, Promise<boolean>>();
  return async (lowerDirectory, upperParent) => {
    const stats = tryFileOperation(() => statSync(lowerDirectory));
    if (!stats?.isDirectory() || hasMountBelow(lowerDirectory)) return false;
    if (upperParent !== undefined) mkdirSync(upperParent, { recursive: true });
    const devices = `${stats.dev} ${upperParent && statSync(upperParent).dev}`;
    const result = resultsByDevices.get(devices) ?? probeOverlay(program, lowerDirectory, upperParent);
    resultsByDevices.set(devices, result);
    return result;
  };
}
