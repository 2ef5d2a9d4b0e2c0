import { randomUUID } from 'node:crypto';
import { toHostPattern } from '../../config/repository/scalar-values.ts';
import { superviseProcess } from '../../process/supervise.ts';
import type { RegistryQuery } from './package-managers.ts';

const QUERY_TIMEOUT_MS = 15_000;
const HTTP_URL = /https?:\/\/[^\s"']+/g;

/** Returns no host if the program is missing, fails or times out. */
async function runQuery({ argv, variables, pattern = HTTP_URL }: RegistryQuery, cwd: string, env: NodeJS.ProcessEnv) {
  const hosts: string[] = [];
  const { code } = await superviseProcess(
    { argv, cwd, env: { ...env, npm_config_update_notifier: 'false', ...variables } },
    {
      tag: `init/${randomUUID()}`,
      stdin: '',
      signal: AbortSignal.timeout(QUERY_TIMEOUT_MS),
      onLine(line, stream) {
        if (stream === 'stdout') hosts.push(...(line.match(pattern) ?? []).flatMap((url) => toHostPattern(url) ?? []));
      },
    },
  );
  // A project's own settings can name the registry, so they must not be able to allow a whole domain.
  return code === 0 ? hosts.filter((host) => !host.startsWith('*')) : [];
}

/** The hosts of the registries that `queries` report for the project in `root`, without any credentials. */
export async function listRegistryHosts(
  queries: readonly RegistryQuery[],
  root: string,
  env: NodeJS.ProcessEnv,
): Promise<string[]> {
  return [...new Set((await Promise.all(queries.map((query) => runQuery(query, root, env)))).flat())];
}
