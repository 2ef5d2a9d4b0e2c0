import { mkdirSync, mkdtempSync, realpathSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import type { GradedCheck } from '../domain/criteria/criteria.ts';
import type { SnapshotFile } from '../domain/mission/snapshot-file.ts';
import { removeTree } from '../filesystem/file-operations.ts';
import type { WorkspaceChanges } from '../workspace/in-place/delivered-workspace.ts';
import { type FileCheck, gradeFile } from './file-checks.ts';

interface FileBaselineSource {
  workspace: string;
  /** The booked files, which include each that a check names. */
  bookedFiles: readonly SnapshotFile[];
  changes: WorkspaceChanges;
  scratchDirectory: string;
}

/** Whether a file check passes on the base, which the booking shows with no checkout. Null if it does not show that. */
async function gradeFileOnBase(
  check: GradedCheck & FileCheck,
  { workspace, bookedFiles, changes, scratchDirectory }: FileBaselineSource,
): Promise<boolean | null> {
  const name = relative(workspace, check.path);
  const isNamed = ({ path }: { path: string }) => path.normalize() === name.normalize();
  const bookedFile = bookedFiles.find(isNamed);
  const change = changes.files.find(isNamed);
  if (change?.original === null) return false;
  if (bookedFile?.type === 'symlink') return null;
  // A check that passes on a file that is not booked has read what an earlier command wrote.
  if (!change) return bookedFile || !check.passed ? check.passed : null;
  const content = await changes.readBlob(change.original);
  if (!content) return null;
  mkdirSync(scratchDirectory, { recursive: true });
  const directory = realpathSync(mkdtempSync(join(scratchDirectory, 'file-')));
  try {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), content);
    return (await gradeFile([check], { directory, name })).get(check)?.passed ?? null;
  } finally {
    await removeTree(directory);
  }
}

/** Sets `baseline` on each file check. */
export async function addFileBaselines(
  checks: readonly GradedCheck[],
  source: FileBaselineSource,
): Promise<GradedCheck[]> {
  const results: GradedCheck[] = [];
  for (const check of checks) {
    const passed = check.kind === 'run' ? null : await gradeFileOnBase(check, source);
    results.push(passed === null ? check : { ...check, baseline: passed ? 'passed' : 'failed' });
  }
  return results;
}
