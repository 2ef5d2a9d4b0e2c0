import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { projectRoot as packageRoot } from '../../../scripts/build-support.mjs';
import { startXmesh } from '../service/xmesh.ts';

const RECORDINGS_DIRECTORY = join(packageRoot, 'test/fixtures/agents');

/** Builds a shell script that prints the output stream `name`, which was recorded from a real CLI. */
export const buildPlaybackScript = (name: string) => `cat ${RECORDINGS_DIRECTORY}/${name}.jsonl`;

/**
 * Starts the service with shell scripts named `claude` and `codex` as its minds. Each evaluates its `DO:` or `REVIEW:`
 * line of the brief, which can read `$args`. With no such line it prints a recorded success, or a recorded 401 while the
 * file `logged-out` exists in `binDirectory`.
 */
export async function startXmeshWithFakeClis(doerKind: 'claude' | 'codex', settings = {}) {
  const criticKind = doerKind === 'claude' ? 'codex' : 'claude';
  const binDirectory = mkdtempSync(join(tmpdir(), 'xmesh-fake-clis-'));
  function writeFakeCli(name, linePrefix, defaultScript) {
    const script = `#!/bin/sh
args="$*"; brief=$(cat); script=$(printf '%s\\n' "$brief" | sed -n 's/^${linePrefix}: //p')
if [ -n "$script" ]; then eval "$script"; elif [ -e ${binDirectory}/logged-out ]; then ${buildPlaybackScript(`${name}-401`)}; else ${defaultScript}; fi`;
    writeFileSync(join(binDirectory, name), script, { mode: 0o755 });
  }
  writeFakeCli(doerKind, 'DO', buildPlaybackScript(`${doerKind}-doer-success`));
  writeFakeCli(criticKind, 'REVIEW', buildPlaybackScript(`${criticKind}-critic-approve`));
  const xmesh = await startXmesh({
    PATH: `${binDirectory}:/usr/bin:/bin`,
    XMESH_MISSION_MIND: doerKind,
    XMESH_MISSION_MIND_B: criticKind,
    XMESH_MISSION_COMMAND: undefined,
    XMESH_MISSION_COMMAND_B: undefined,
    ...settings,
  });
  const removeService = xmesh.remove;
  return Object.assign(xmesh, {
    binDirectory,
    remove: () => removeService().finally(() => rmSync(binDirectory, { recursive: true })),
  });
}
