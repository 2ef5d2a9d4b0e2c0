import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createRedactor } from '../src/common/redaction.ts';
import { createWorkingCopies, type WorkingCopies, type WorkingCopy } from '../src/workspace/working-copies.ts';
import { generateFiles, initializeRepository, runShell } from './generated-files.ts';
import { measureMedians, measureMs, type Pair, type ResultRow, withMaximumRatio } from './measure.ts';

const TRACKED_FILES = 50_000;
const DEPENDENCY_FILES = 20_000;
const COLLECT = { checked: [], storeBlob: async () => {} };

const buildRow = (measure: string, pair: Pair, times: number, baselineCommand: string): ResultRow =>
  withMaximumRatio(times, { measure: `${measure}, against \`${baselineCommand}\``, ...pair, unit: 'ms' });

async function measureOneLineChange(
  workingCopies: WorkingCopies,
  workspace: string,
  name: string,
  baseline: string,
): Promise<Pair> {
  const runRound = async (index: number) => {
    const workingCopy: WorkingCopy = { key: `${name}-${index}`, workspace, directory: workspace, isolation: 'none' };
    const ours = await measureMs(async () => {
      await workingCopies.prepareWorkingCopy(workingCopy);
      fs.appendFileSync(join(workspace, 'package-0/module-0/file-0.js'), `// ${workingCopy.key}\n`);
      const { files } = await workingCopies.collectChanges(workingCopy, COLLECT);
      if (files.length !== 1) throw new Error(`One file changed, but ${files.length} were booked.`);
      await workingCopies.releaseWorkingCopy(workingCopy);
    });
    return { ours, baseline: await measureMs(() => runShell(workspace, `${baseline} > /dev/null`)) };
  };
  await runRound(0);
  return measureMedians(7, runRound);
}

/** Times in-place bookings in this process, on generated files, beside `find` and `git` on the same files. */
export async function measureWorkspace(): Promise<ResultRow[]> {
  const root = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), 'xmesh-bench-')));
  try {
    const workspace = join(root, 'workspace');
    const workingCopies = createWorkingCopies({ storeDirectory: join(root, 'store'), redact: createRedactor([]) });
    generateFiles(workspace, TRACKED_FILES);
    const plain = await measureOneLineChange(workingCopies, workspace, 'plain', 'find . -size +1000000');

    generateFiles(join(workspace, 'node_modules'), DEPENDENCY_FILES);
    await initializeRepository(workspace);
    const tracked = await measureOneLineChange(workingCopies, workspace, 'tracked', 'git status');
    return [
      buildRow('a one-line change among 50,000 files, plain directory', plain, 4, 'find'),
      buildRow('a one-line change among 50,000 files, repository', tracked, 4, 'git status'),
    ];
  } finally {
    await runShell(tmpdir(), `rm -rf '${root}'`);
  }
}
