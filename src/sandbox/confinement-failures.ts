import { isPathWithin } from '../common/paths/containment.ts';
import { tryLstat } from '../filesystem/file-operations.ts';
import type { PreparedLaunch } from './launch-request.ts';

const NETWORK_FAILURE =
  /could not resolve host|temporary failure in name resolution|network is unreachable|\b(EAI_AGAIN|ENETUNREACH)\b|dial tcp: lookup /i;
const MISSING_FILE_FAILURE = /no such file|not found|ENOENT|cannot (find|open)/i;
const ABSOLUTE_PATH = /(?<![\w./])(?:\/[\w.@+-]+){2,}/g;

/** Describes how the sandbox caused the failure of a check that printed `output`. Returns null if nothing shows that. */
export function findConfinementProblem(output: string, { isPathHidden }: PreparedLaunch): string | null {
  const hiddenPath = output
    .split('\n')
    .flatMap((line) => (MISSING_FILE_FAILURE.test(line) && line.match(ABSOLUTE_PATH)) || [])
    .find((path) => !isPathWithin('/proc', path) && isPathHidden?.(path) && tryLstat(path));
  if (hiddenPath) return `${hiddenPath} exists, but a check cannot read it. List it under \`read_paths\` in xmesh.toml`;
  return NETWORK_FAILURE.test(output) ? 'it tried to use the network, which a check does not have' : null;
}
