import { once } from 'node:events';
import fs from 'node:fs';
import { join } from 'node:path';
import { PASSING_DOER_SCRIPT } from './service/xmesh.ts';
import { INIT_REPOSITORY_SCRIPT, runShellScript, writeFiles } from './workspace-fixture.ts';

const OLD_CONTENT = 'uncommitted\n2\n3\n4\n5\n';
const NEW_CONTENT = 'uncommitted\n2\n3\n4\nfive\n';

export const EDIT_EVERY_FILE_SCRIPT = `sed -i s/5/five/ file-*; ${PASSING_DOER_SCRIPT}`;

/** Makes `workspace` a repository in which each of `fileCount` files has an uncommitted edit. */
export function createMergeTarget(workspace, fileCount) {
  const fileNames = Array.from({ length: fileCount }, (_, index) => `file-${index}`);
  writeFiles(workspace, Object.fromEntries(fileNames.map((name) => [name, '1\n2\n3\n4\n5\n'])));
  runShellScript(workspace, `${INIT_REPOSITORY_SCRIPT}; sed -i s/1/uncommitted/ file-*`);
  return {
    /** Counts files by content. `damaged` files are missing or match neither version; `staged` are temporary files. */
    countVersions() {
      const paths = fileNames.map((name) => join(workspace, name));
      const contents = paths.filter((path) => fs.existsSync(path)).map((path) => fs.readFileSync(path, 'utf8'));
      const old = contents.filter((content) => content === OLD_CONTENT).length;
      const merged = contents.filter((content) => content === NEW_CONTENT).length;
      const staged = fs.readdirSync(workspace).filter((name) => name.startsWith('.xmesh-')).length;
      return { old, merged, damaged: fileCount - old - merged, staged };
    },
    /** Resolves when a merge or a landing has begun `staging` files, `moving` the branch or `renaming` files. */
    async waitForPhase(phase) {
      const watcher = fs.watch(phase === 'moving' ? join(workspace, '.git/refs/heads') : workspace);
      const prefix = { staging: '.xmesh-', moving: 'main', renaming: 'file-' }[phase];
      watcher.on('change', (_eventType, name) => {
        if (name.startsWith(prefix)) watcher.close();
      });
      await once(watcher, 'close', { signal: AbortSignal.timeout(60_000) });
    },
  };
}
