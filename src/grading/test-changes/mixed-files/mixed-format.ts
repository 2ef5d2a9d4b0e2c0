/** A file format that holds both the work and what judges it. */
export interface MixedFormat {
  /** Returns `target` with the tests of `source`, or `target` itself if they have the same tests. */
  replaceTests(target: string, source: string): string;
  /** Whether two texts differ at most in their formatting. */
  isEquivalent(left: string, right: string): boolean;
}
