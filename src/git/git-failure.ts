import { ServiceError } from '../common/errors.ts';

export const MIN_GIT_VERSION = '2.38';

const MAX_REASON_LENGTH = 1000;
const MISSING_OBJECT =
  /(?:(?:unable to|could not|cannot) (?:read|fetch|access|parse)|(?:bad|invalid|missing) (?:tree |blob )?object|failed to unpack tree).*?\b([0-9a-f]{40,64})\b/i;

export const isMissingObjectError = (error: unknown): boolean =>
  error instanceof ServiceError && error.code === 'object-missing';

/** `output` is git's standard error, or else the reason why it failed. */
export function createGitError(command: string, workTree: string, output: string, options?: ErrorOptions) {
  const reason = output.slice(0, MAX_REASON_LENGTH);
  const missingHash = MISSING_OBJECT.exec(output)?.[1];
  if (!missingHash) {
    const hint = `Check that git ${MIN_GIT_VERSION} or later is installed, and that \`git status\` works in the workspace.`;
    return new ServiceError('conflict', 'git-failed', `git ${command} failed in ${workTree}: ${reason}`, hint, options);
  }
  const message = `git ${command} needs the object ${missingHash}, which the repository lacks, and xmesh never fetches: ${reason}`;
  const hint = `In a partial clone, run \`git cat-file -t ${missingHash}\` to fetch it, or \`git fetch --refetch --no-filter\` to fetch all objects, and try again. In any other repository, run \`git fsck\`.`;
  return new ServiceError('conflict', 'object-missing', message, hint, options);
}
