import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Response } from 'undici';
import { getErrorMessage, ServiceError } from '../../common/errors.ts';
import type { ServiceLogger } from '../../common/logger.ts';
import {
  createCondaInstaller,
  findTool,
  getToolsCacheDirectory,
  installTool,
  runInstaller,
  type ToolInstaller,
} from '../../config/tools.ts';
import { sendRequest } from '../../service/http/outbound-http.ts';

const TEMPORAL_VERSION = '1.7.0';
const RELEASE_URL = `https://github.com/temporalio/cli/releases/download/v${TEMPORAL_VERSION}`;
const DOWNLOAD_TIMEOUT_MS = 15 * 60_000;

function downloadUrl<Result>(url: string, env: NodeJS.ProcessEnv, readBody: (response: Response) => Promise<Result>) {
  return sendRequest(url, { env, signal: AbortSignal.timeout(DOWNLOAD_TIMEOUT_MS) }, (response) => {
    if (!response.ok) throw new Error(`${url} returned HTTP ${response.status}`);
    return readBody(response);
  });
}

const createReleaseInstaller =
  (releaseUrl: string, env: NodeJS.ProcessEnv): ToolInstaller =>
  async (directory) => {
    const name = `temporal_cli_${TEMPORAL_VERSION}_${process.platform}_${process.arch.replace('x64', 'amd64')}.tar.gz`;
    const checksums = await downloadUrl(`${releaseUrl}/checksums.txt`, env, (response) => response.text());
    const checksumLine = checksums.split('\n').find((line) => line.trim().endsWith(name));
    if (!checksumLine) throw new Error(`the release has no ${name}`);

    const archive = join(directory, name);
    await downloadUrl(`${releaseUrl}/${name}`, env, (response) => writeFile(archive, response.body ?? ''));
    const hash = createHash('sha256');
    for await (const chunk of createReadStream(archive)) hash.update(chunk);
    if (!checksumLine.startsWith(hash.digest('hex'))) throw new Error(`${name} does not match its published checksum`);

    await runInstaller('tar', ['-xzf', archive, '-C', directory, 'temporal'], env);
    await rm(archive);
    return join(directory, 'temporal');
  };

/** Returns the path of `temporal` from PATH or the tools cache, and installs it in the cache if it is missing. */
export async function ensureTemporalBinary(
  env: NodeJS.ProcessEnv,
  log: ServiceLogger,
  { cache = getToolsCacheDirectory(env), releaseUrl = RELEASE_URL } = {},
): Promise<string> {
  const existingPath = findTool('temporal', env, cache);
  if (existingPath) return existingPath;

  log.info({ version: TEMPORAL_VERSION, cache }, 'Installing the Temporal server, once');
  const installers = {
    'conda-forge': createCondaInstaller(`temporalio-cli=${TEMPORAL_VERSION}`, 'temporal', env),
    "Temporal's download": createReleaseInstaller(releaseUrl, env),
  };
  const failures: string[] = [];
  for (const [source, installer] of Object.entries(installers)) {
    try {
      return await installTool('temporal', cache, installer);
    } catch (error) {
      failures.push(`${source}: ${getErrorMessage(error).trim()}`);
    }
  }
  throw new ServiceError(
    'unavailable',
    'no-temporal',
    `The Temporal server could not be installed (${failures.join('; ')}).`,
    'Put the `temporal` CLI on PATH (https://docs.temporal.io/cli), or set TEMPORAL_ADDRESS to a cluster.',
  );
}
