export type DiffLine = {
  index: number;
  kind: 'file' | 'metadata' | 'added' | 'removed' | 'context';
  text: string;
  oldLineNumber?: number;
  newLineNumber?: number;
};

/** Parses a unified diff into numbered lines. Inside a hunk, a line that looks like a header is content. */
export function parseDiffLines(diff: string): DiffLine[] {
  const lines: DiffLine[] = [];
  const appendLine = (line: Omit<DiffLine, 'index'>) => lines.push({ ...line, index: lines.length });
  let position: { oldLineNumber: number; newLineNumber: number } | null = null;
  for (const line of diff.split('\n')) {
    const hunkHeader = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    const text = line.slice(1);
    if (line.startsWith('diff --git ')) {
      // The header has the path twice, so the second half is `b/<path>`.
      const paths = line.slice('diff --git '.length);
      appendLine({ kind: 'file', text: paths.slice(Math.ceil(paths.length / 2)).replace(/^("?)b\//, '$1') });
      position = null;
    } else if (hunkHeader) {
      appendLine({ kind: 'metadata', text: line });
      position = { oldLineNumber: Number(hunkHeader[1]), newLineNumber: Number(hunkHeader[2]) };
    } else if (position && line.startsWith('+'))
      appendLine({ kind: 'added', text, newLineNumber: position.newLineNumber++ });
    else if (position && line.startsWith('-'))
      appendLine({ kind: 'removed', text, oldLineNumber: position.oldLineNumber++ });
    else if (position && line.startsWith(' '))
      appendLine({
        kind: 'context',
        text,
        oldLineNumber: position.oldLineNumber++,
        newLineNumber: position.newLineNumber++,
      });
    else if (line && !/^(---|\+\+\+) /.test(line)) appendLine({ kind: 'metadata', text: line });
  }
  return lines;
}
