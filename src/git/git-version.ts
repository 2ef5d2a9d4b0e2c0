import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { isVersionAtLeast } from '../common/text/version.ts';
import { MIN_GIT_VERSION } from './git-failure.ts';

const PROBE_TIMEOUT_MS = 30_000;

/** The version of the git on PATH, and a remedy if it is too old. A git that cannot be run counts as not installed. */
export async function checkGitVersion(): Promise<{ version: string; remedy: string | null }> {
  const probe = await promisify(execFile)('git', ['--version'], { timeout: PROBE_TIMEOUT_MS }).catch(() => null);
  const version = /\d+(\.\d+)+/.exec(probe?.stdout ?? '')?.[0];
  if (version && isVersionAtLeast(version, MIN_GIT_VERSION)) return { version, remedy: null };
  const remedy = `Install git ${MIN_GIT_VERSION} or newer: work in a repository needs it.`;
  return { version: version ?? 'not installed', remedy };
}
