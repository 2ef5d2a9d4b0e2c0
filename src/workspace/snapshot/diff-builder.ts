import { type DiffSide, formatPatch } from './patch.ts';

const MAX_DIFF_BYTES = 1_000_000;
/** The size reserved for a file's header and first lines, however many files have changed. */
const MIN_PATCH_BYTES = 500;
const TRUNCATION_MARKER = '\n[… the diff of this file is cut here; `xmesh diff <key> <path>` prints all of it …]\n';

function truncatePatch(patch: string, maxBytes: number): string {
  if (Buffer.byteLength(patch) <= maxBytes) return patch;
  const headerBytes = Buffer.byteLength(patch.slice(0, patch.indexOf('\n')));
  const keptBytes = Math.max(maxBytes - Buffer.byteLength(TRUNCATION_MARKER), headerBytes);
  // Decoding as a stream drops a multibyte character that the truncation has split.
  return new TextDecoder().decode(Buffer.from(patch).subarray(0, keptBytes), { stream: true }) + TRUNCATION_MARKER;
}

/** The largest per-patch size limit at which all `patches` fit in `MAX_DIFF_BYTES`. */
function computePatchLimit(patches: readonly string[]): number {
  const sizes = patches.map((patch) => Buffer.byteLength(patch)).sort((left, right) => left - right);
  let remainingBytes = MAX_DIFF_BYTES;
  for (const [index, size] of sizes.entries()) {
    const equalShare = Math.floor(remainingBytes / (sizes.length - index));
    if (size > equalShare) return Math.max(equalShare, MIN_PATCH_BYTES);
    remainingBytes -= size;
  }
  return MAX_DIFF_BYTES;
}

/** Builds a booking's diff. Only the longest patches are truncated, each separately, so every file appears in it. */
export function createDiffBuilder() {
  let patches: string[] = [];
  let patchLimit = MAX_DIFF_BYTES;
  let addedLength = 0;
  function fitPatches(): void {
    patchLimit = Math.min(patchLimit, computePatchLimit(patches));
    patches = patches.map((patch) => truncatePatch(patch, patchLimit));
    addedLength = 0;
  }
  return {
    addFile(path: string, before: DiffSide | null, after: DiffSide | null): void {
      const patch = truncatePatch(formatPatch(path, before, after, { maxLines: patchLimit }), patchLimit);
      patches.push(patch);
      addedLength += patch.length;
      if (addedLength > MAX_DIFF_BYTES) fitPatches();
    },
    getText(): string {
      fitPatches();
      return patches.join('');
    },
  };
}
