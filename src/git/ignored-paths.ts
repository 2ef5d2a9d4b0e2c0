import { createCoalescer } from '../common/concurrency/coalescer.ts';
import { joinPaths, type Repository, splitPaths } from './git-runner.ts';
import { queryIndex } from './index-query.ts';

const IGNORE_QUERY_TIMEOUT_MS = 60_000;

const coalesceListings = createCoalescer<string>();

/** The ignored paths under `prefix`, relative to the root. An ignored directory is listed without its contents. */
export async function listIgnoredPaths(repository: Repository, prefix = ''): Promise<string[]> {
  const args = ['ls-files', '-z', '--others', '--ignored', '--exclude-standard', '--directory'];
  const paths = splitPaths(
    await coalesceListings(`${repository.root}\0${prefix}`, () =>
      queryIndex(repository, [...args, '--', `:(literal)${prefix || '.'}`], { timeoutMs: IGNORE_QUERY_TIMEOUT_MS }),
    ),
  );
  // Git also lists a directory that contains only ignored files, immediately before those files.
  return paths
    .filter((path, index) => !(path.endsWith('/') && paths[index + 1]?.startsWith(path)))
    .map((path) => path.replace(/\/$/, ''));
}

/** Whether `repository` ignores the directory `prefix` itself. */
export async function isDirectoryIgnored(repository: Repository, prefix: string): Promise<boolean> {
  if (prefix === '') return false;
  const output = await queryIndex(repository, ['check-ignore', '-z', '--stdin'], {
    input: joinPaths([`./${prefix}`]),
    allowedExitCodes: [1],
    timeoutMs: IGNORE_QUERY_TIMEOUT_MS,
  });
  return output !== '';
}
