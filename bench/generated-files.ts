import { execFile } from 'node:child_process';
import fs from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';

const FILES_PER_DIRECTORY = 25;
const GIT = 'git -c user.name=bench -c user.email=bench@localhost -c commit.gpgSign=false -c gc.auto=0';

export const runShell = (cwd: string, script: string, env = process.env) =>
  promisify(execFile)('sh', ['-ec', script], { cwd, env });

export function generateFiles(directory: string, fileCount: number, fileBytes = 550): void {
  for (let index = 0; index < fileCount; index++) {
    const directoryIndex = Math.floor(index / FILES_PER_DIRECTORY);
    const parent = join(directory, `package-${directoryIndex % 40}`, `module-${directoryIndex}`);
    if (index % FILES_PER_DIRECTORY === 0) fs.mkdirSync(parent, { recursive: true });
    fs.writeFileSync(join(parent, `file-${index}.js`), Buffer.alloc(fileBytes, `export const value = ${index};\n`));
  }
}

/** Commits the files in `directory` to a new repository that ignores `node_modules`. The blobs are packed, as in a clone. */
export async function initializeRepository(directory: string): Promise<void> {
  fs.writeFileSync(join(directory, '.gitignore'), 'node_modules/\n');
  await runShell(directory, `git init -q; ${GIT} -c core.bigFileThreshold=1 add -A; ${GIT} commit -qm start`);
}
