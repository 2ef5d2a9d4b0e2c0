const CHUNK_LENGTH = 64 * 1024;
/** Reserved for the truncation marker. */
const MARKER_BYTES = 64;
const LINE_FEED = 0x0a;

/** Collects lines in memory that is proportional to `maxBytes`. Above that size, it drops whole lines from the middle. */
export function createBoundedOutputBuffer(maxBytes: number) {
  const halfBytes = Math.floor((maxBytes - MARKER_BYTES) / 2);
  const headChunks: Buffer[] = [];
  const tailChunks: Buffer[] = [];
  let pendingText = '';
  let totalBytes = 0;
  let tailBytes = 0;

  function flushPendingText(): void {
    const chunk = Buffer.from(pendingText);
    pendingText = '';
    if (totalBytes < halfBytes) headChunks.push(chunk);
    else {
      tailChunks.push(chunk);
      tailBytes += chunk.length;
    }
    totalBytes += chunk.length;
    while (tailBytes - (tailChunks[0]?.length ?? 0) > halfBytes + MARKER_BYTES)
      tailBytes -= tailChunks.shift()?.length ?? 0;
  }

  return {
    addLine(line: string): void {
      pendingText += `${line}\n`;
      if (pendingText.length >= Math.min(CHUNK_LENGTH, halfBytes)) flushPendingText();
    },
    /** `content` has at most `maxBytes` bytes. */
    getContent(): { content: Buffer; isTruncated: boolean } {
      flushPendingText();
      const retained = Buffer.concat([...headChunks, ...tailChunks]);
      if (totalBytes <= maxBytes) return { content: retained, isTruncated: false };
      const head = retained.subarray(0, retained.lastIndexOf(LINE_FEED, halfBytes - 1) + 1);
      const tail = retained.subarray(retained.indexOf(LINE_FEED, -halfBytes - 1) + 1);
      const marker = Buffer.from(`[… ${totalBytes - head.length - tail.length} bytes cut …]\n`);
      return { content: Buffer.concat([head, marker, tail]), isTruncated: true };
    },
  };
}
