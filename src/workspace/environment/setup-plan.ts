import { createHash } from 'node:crypto';
import { join, normalize } from 'node:path';
import { isPathWithin } from '../../common/paths/containment.ts';
import type { RepositoryConfig } from '../../domain/mission/repository-config.ts';
import { createGitRunner, type Repository, splitPaths } from '../../git/git-runner.ts';
import {
  type DetectedProject,
  extractInstallInput,
  formatInDirectory,
  getInstallTimeMs,
  isInstalled,
  MANIFEST_PATTERNS,
  readManifest,
} from './ecosystems.ts';

/** The set-up that a tree needs. */
export interface SetupPlan {
  command: string;
  /** Equal for two trees that can share the set-up's result. */
  fingerprint: string;
  /** False if the checkout's own dependencies are the best substitute, so that a failure need not fail the checks. */
  isRequired: boolean;
}

interface SetupInput {
  repository: Repository;
  /** A worktree that has been checked out, and its index. */
  directory: string;
  indexPath: string;
  projects: readonly DetectedProject[];
  /** Those of `projects` that are below the workspace. */
  nestedProjects: readonly DetectedProject[];
  config: RepositoryConfig;
}

/** Runs git on the worktree with xmesh's own index. The worktree's git directory is not trusted. */
export const createIndexGitRunner = ({
  repository,
  directory,
  indexPath,
}: Pick<SetupInput, 'repository' | 'directory' | 'indexPath'>) =>
  createGitRunner(directory, repository.gitDir, { GIT_INDEX_FILE: indexPath });

function hashManifests(root: string, paths: readonly string[], extractInput = extractInstallInput): string {
  const hash = createHash('sha256');
  for (const path of paths) {
    const content = readManifest(root, path);
    if (content) hash.update(`\0${path}\0`).update(extractInput(path, content));
  }
  return hash.digest('hex');
}

function createPlan(input: SetupInput, command: string, manifestHashes: string[], isRequired: boolean): SetupPlan {
  const { repository, projects, config } = input;
  // A result holds changes to the checkout's dependencies, so it is void once the user reinstalls them.
  const installTimesMs = projects.map((project) => getInstallTimeMs(project, repository.root));
  const inputs = [command, manifestHashes, installTimesMs, config.env, config.copy, config.readPaths, process.version];
  return { command, isRequired, fingerprint: createHash('sha256').update(JSON.stringify(inputs)).digest('hex') };
}

/** A configured command depends on every manifest, and on each file that it names. */
function planConfiguredSetup(input: SetupInput, command: string, trackedPaths: readonly string[]): SetupPlan {
  const words = new Set(command.split(/[\s"'`;&|()<>=]+/).map(normalize));
  if (words.has('make')) words.add('Makefile');
  const patterns = Object.values(MANIFEST_PATTERNS);
  const paths = trackedPaths.filter((path) => words.has(path) || patterns.some((pattern) => pattern.test(path)));
  return createPlan(input, command, [hashManifests(input.directory, paths, (_, content) => content)], true);
}

/** Returns null if the tree needs no set-up: it is disabled, or the checkout has installed the same manifests. */
export async function planSetup(input: SetupInput): Promise<SetupPlan | null> {
  const { repository, directory, projects, config } = input;
  const candidates = projects.flatMap((project) => {
    const paths = { tree: join(directory, project.directory), checkout: join(repository.root, project.directory) };
    const command = project.getSetupCommand(paths, process.env);
    return command ? { project, command: formatInDirectory(project.directory, command) } : [];
  });
  if (config.setup === '' || (config.setup === null && candidates.length === 0)) return null;
  const trackedPaths = splitPaths(await createIndexGitRunner(input)(['ls-files', '-z']));
  if (config.setup !== null) return planConfiguredSetup(input, config.setup, trackedPaths);

  const steps = candidates.flatMap(({ project, command }) => {
    const isNested = input.nestedProjects.includes(project);
    const paths = trackedPaths.filter(
      (path) => MANIFEST_PATTERNS[project.ecosystem].test(path) && (!isNested || isPathWithin(project.directory, path)),
    );
    const hash = hashManifests(directory, paths);
    const hasChanged = hash !== hashManifests(repository.root, paths);
    // The checks may not use a nested project that the user has not installed, such as the documentation's.
    const isOptional = isNested && getInstallTimeMs(project, repository.root) === null;
    const isStale = !isInstalled(project, repository.root) && (!isOptional || project.installMarkers === null);
    return hasChanged || isStale ? { command, hash, isOptional, isRequired: hasChanged && !isOptional } : [];
  });
  if (steps.length === 0) return null;
  const isRequired = steps.some((step) => step.isRequired);
  return createPlan(
    input,
    steps.map(({ command, isOptional }) => (isOptional && isRequired ? `(${command} || true)` : command)).join(' && '),
    steps.map(({ hash }) => hash),
    isRequired,
  );
}
