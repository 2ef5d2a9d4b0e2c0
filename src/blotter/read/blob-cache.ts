import { LRUCache } from 'lru-cache';

const MAX_ENTRIES = 400;
const MAX_ENTRY_BYTES = 32 * 1024;

/** Caches small blobs that are known to be stored: harness texts, and snapshots that reviewers are about to read. */
export class BlobCache {
  private readonly entries = new LRUCache<string, Uint8Array>({ max: MAX_ENTRIES });

  /** A hit marks the entry as recently used, which `LRUCache.has` does not. */
  has(hash: string): boolean {
    return this.get(hash) !== undefined;
  }

  get(hash: string): Uint8Array | undefined {
    return this.entries.get(hash);
  }

  add(hash: string, content: Uint8Array): void {
    if (content.length <= MAX_ENTRY_BYTES) this.entries.set(hash, content);
  }
}
