import { mkdirSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { isProcessAlive, projectRoot } from '../../scripts/build-support.mjs';
import { appendToolsToPath } from '../../src/config/tools.ts';

/** Vitest's global setup: assigns this run a build directory inside the package, so that its dependencies resolve. */
export default function setUpTestRun() {
  const runsDirectory = join(projectRoot, '.cache', 'test-runs');
  const removeRunDirectory = (pid) => rmSync(join(runsDirectory, String(pid)), { recursive: true, force: true });
  mkdirSync(runsDirectory, { recursive: true });
  for (const pid of readdirSync(runsDirectory)) if (!isProcessAlive(Number(pid))) removeRunDirectory(pid);
  removeRunDirectory(process.pid);
  process.env.XMESH_TEST_BUILD = join(runsDirectory, String(process.pid));
  // scripts/setup.mjs may have installed the sandbox's programs in the tools cache.
  process.env.PATH = appendToolsToPath(process.env);
  return () => removeRunDirectory(process.pid);
}
