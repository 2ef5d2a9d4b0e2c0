/** The first line that a workspace tool prints for a task, and the prefix of that task's later lines. */
const TASK_HEADERS: { pattern: RegExp; suffix: string }[] = [
  // pnpm: `packages/core test$ vitest run`
  { pattern: /^(\S+ [\w:.-]+)\$ /, suffix: ':' },
  // Turborepo: `core:test: cache miss, executing 1a2b`
  { pattern: /^(\S+:) cache (?:miss|hit|bypass)/, suffix: '' },
  // yarn workspaces foreach: `[core]: Process started`
  { pattern: /^(\[\S+\]:) Process started$/, suffix: '' },
];
const PREFIXED_LINE = /^((?:\S+ )??\S+:)(?: |$)/;
const MAX_PREFIX_COUNT = 1000;

/** Returns a function that splits a line into the prefix of its task, or '' if it has none, and the task's own text. */
export function createPrefixSplitter(): (line: string) => { prefix: string; text: string } {
  const prefixes = new Set<string>();
  return (line) => {
    for (const { pattern, suffix } of TASK_HEADERS) {
      const task = pattern.exec(line)?.[1];
      if (task && prefixes.size < MAX_PREFIX_COUNT) prefixes.add(task + suffix);
    }
    const prefix = prefixes.size > 0 ? PREFIXED_LINE.exec(line)?.[1] : undefined;
    return prefix && prefixes.has(prefix)
      ? { prefix, text: line.slice(prefix.length + 1) }
      : { prefix: '', text: line };
  };
}
