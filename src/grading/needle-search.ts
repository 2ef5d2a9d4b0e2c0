import { readSync } from 'node:fs';
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';

// A longer string would go to V8's large-object space, where each one costs fresh pages.
export const CHUNK_BYTES = 96 * 1024;
const LINE_FEED = 0x0a;
const CARRIAGE_RETURN = 0x0d;
const TIME_SLICE_MS = 2;
const ANCHOR_BYTES = 32;
const MIN_SKIP_BYTES = 2048;
const MAX_CLUSTER_BYTES = 1024;
// Characters that normalization may combine with the preceding one: marks, and Hangul vowels and finals.
const COMBINING_CHARACTER = /^[\p{M}\u1160-\u11ff]/u;

/**
 * The offset at which to split a full buffer: after its last line, or else between two characters that normalization
 * does not combine.
 */
function findChunkBoundary(buffer: Buffer): number {
  const afterLineFeed = buffer.lastIndexOf(LINE_FEED) + 1;
  const afterLine = afterLineFeed + buffer.subarray(afterLineFeed).lastIndexOf(CARRIAGE_RETURN) + 1;
  if (afterLine > 0) return afterLine;
  for (let position = buffer.length - 4; position > buffer.length - MAX_CLUSTER_BYTES; position--) {
    const startsCharacter = (buffer.readUInt8(position) & 0xc0) !== 0x80;
    if (startsCharacter && !COMBINING_CHARACTER.test(buffer.toString('utf8', position, position + 4))) return position;
  }
  return buffer.length;
}

/** Yields the first `size` bytes of a file, in constant memory. A chunk is valid until the next one is requested. */
export async function* readChunks(fd: number, size: number): AsyncGenerator<Buffer> {
  const buffer = Buffer.allocUnsafe(Math.min(size, CHUNK_BYTES));
  let bufferedBytes = 0;
  let sliceStartMs = performance.now();
  for (let remainingBytes = size; remainingBytes > 0; ) {
    if (performance.now() - sliceStartMs > TIME_SLICE_MS) {
      await yieldToEventLoop();
      sliceStartMs = performance.now();
    }
    // A synchronous read leaves the chunk in this core's CPU cache for the search.
    const bytesRead = readSync(
      fd,
      buffer,
      bufferedBytes,
      Math.min(remainingBytes, buffer.length - bufferedBytes),
      null,
    );
    bufferedBytes += bytesRead;
    remainingBytes = bytesRead === 0 ? 0 : remainingBytes - bytesRead;
    if (remainingBytes > 0 && bufferedBytes < buffer.length) continue;
    const boundary = remainingBytes === 0 ? bufferedBytes : findChunkBoundary(buffer);
    yield buffer.subarray(0, boundary);
    bufferedBytes = buffer.copy(buffer, 0, boundary, bufferedBytes);
  }
}

/**
 * The longest substring of `needle` that has the same bytes in every normalization form. Three ASCII characters have
 * canonical equivalents, and are excluded.
 */
const getAnchor = (needle: string): string =>
  needle
    .split(/[^ -~]|[K;`]/)
    .reduce((longest, substring) => (substring.length > longest.length ? substring : longest));

/**
 * Searching for one byte is many times faster than for a string, so this skips ahead by each byte of `anchor` while a
 * pass advances at least `MIN_SKIP_BYTES`.
 */
function containsAnchor(chunk: Buffer, anchor: Buffer): boolean {
  let previousPosition = 0;
  let position = 0;
  do {
    previousPosition = position;
    for (const [offset, byte] of anchor.entries()) {
      position = chunk.indexOf(byte, position + offset) - offset;
      if (position < 0) return false;
    }
  } while (position - previousPosition >= MIN_SKIP_BYTES);
  return chunk.includes(anchor, position);
}

/** Counts the non-overlapping occurrences of a needle in the chunks of a file, in NFC. */
export interface NeedleCounter {
  getCount(): number;
  /** Whether the count has reached `maxCount`. */
  isDone(): boolean;
  /** `getText` returns `chunk` decoded and in NFC. Most chunks are rejected without calling it. */
  push(chunk: Buffer, getText: () => string): void;
}

export function createNeedleCounter(rawNeedle: string, maxCount: number): NeedleCounter {
  const needle = rawNeedle.normalize();
  const anchor = Buffer.from(getAnchor(needle)).subarray(0, ANCHOR_BYTES);
  let count = 0;
  let carryOver = '';
  return {
    getCount: () => count,
    isDone: () => count >= maxCount,
    push(chunk, getText) {
      const endsLine = chunk.at(-1) === LINE_FEED;
      if (count >= maxCount || (carryOver === '' && endsLine && !containsAnchor(chunk, anchor))) return;
      const window = carryOver + getText();
      let searchStart = 0;
      for (
        let position = window.indexOf(needle);
        position >= 0 && count < maxCount;
        position = window.indexOf(needle, searchStart)
      ) {
        count++;
        searchStart = position + needle.length;
      }
      // A needle never spans lines.
      carryOver = endsLine ? '' : window.slice(Math.max(searchStart, window.length - needle.length + 1));
    },
  };
}
