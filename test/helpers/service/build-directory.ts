import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { projectRoot } from '../../../scripts/build-support.mjs';

let pendingBuild: Promise<string> | undefined;

async function buildPackage() {
  const directory = process.env.XMESH_TEST_BUILD ?? join(projectRoot, 'dist');
  const isBuiltByThisRun = process.env.XMESH_TEST_BUILD && existsSync(join(directory, '.build.json'));
  if (!isBuiltByThisRun)
    await promisify(execFile)(process.execPath, [join(projectRoot, 'scripts/build.mjs'), directory]);
  return directory;
}

/** Returns the directory of xmesh.js and xmesh-mcp.js, building it once per test run. Outside Vitest it is dist/. */
export function getBuildDirectory(): Promise<string> {
  pendingBuild ??= buildPackage();
  return pendingBuild;
}
