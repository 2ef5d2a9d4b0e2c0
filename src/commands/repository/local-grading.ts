import { randomUUID } from 'node:crypto';
import { mkdtempSync, realpathSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { isPathWithin } from '../../common/paths/containment.ts';
import type { Check } from '../../domain/criteria/criteria.ts';
import { DEFAULT_REPOSITORY_CONFIG, type RepositoryConfig } from '../../domain/mission/repository-config.ts';
import { removeTree } from '../../filesystem/file-operations.ts';
import { deleteBaseRef, findWorktreeUnavailableReason, getRepositoryOrThrow } from '../../git/repository.ts';
import { gradeInPlace, gradeInTrialWorktree, listFileCheckPaths, type TreeGrade } from '../../grading/grade-tree.ts';
import { buildInPlaceEnvironment, type EnvironmentRequest } from '../../workspace/environment/environment-request.ts';
import { listCheckoutPaths } from '../../workspace/environment/provided-paths.ts';
import { createWorkingCopies } from '../../workspace/working-copies.ts';
import type { HostContext } from '../context.ts';
import { listTrialFindings } from './trial-findings.ts';

// Grades checks as a mission would, with no service, agent or booking.

export type LocalGradingOptions = Pick<HostContext, 'sandbox' | 'redact'> & {
  workspace: string;
  checks: readonly Check[];
  config?: RepositoryConfig;
  runTimeoutMs: number;
  signal: AbortSignal;
};
/** `findings` say what a mission would lack. */
export type LocalGrade = Pick<TreeGrade, 'checks'> & { findings: string[] };

function buildRequest(options: LocalGradingOptions): EnvironmentRequest {
  const { sandbox, redact, signal, checks, config = DEFAULT_REPOSITORY_CONFIG } = options;
  const timeoutMs = config.checkTimeoutMs ?? options.runTimeoutMs;
  return {
    config,
    capabilities: [],
    hasRunChecks: checks.some(({ kind }) => kind === 'run'),
    isUserTree: true,
    ancestors: [],
    commandOptions: { sandbox, redact, signal, timeoutMs, tag: `check/${randomUUID()}` },
  };
}

/** Returns why a mission in `workspace` would fill in place, or null. */
export const findInPlaceReason = ({ workspace, sandbox }: Pick<LocalGradingOptions, 'workspace' | 'sandbox'>) =>
  findWorktreeUnavailableReason(workspace, sandbox.hiddenPaths);

export async function gradeCheckout(options: LocalGradingOptions): Promise<LocalGrade> {
  const { workspace } = options;
  const request = buildRequest(options);
  const environment = buildInPlaceEnvironment({ directory: workspace, mountPath: workspace }, null, request);
  return { checks: (await gradeInPlace(environment, workspace, options.checks, request)).checks, findings: [] };
}

/** Captures the checkout's files, and calls `callback` with a function that grades them in a worktree. */
async function withCapturedCheckout<Result>(
  options: LocalGradingOptions,
  callback: (gradeTrial: () => Promise<TreeGrade>) => Promise<Result>,
): Promise<Result> {
  const { workspace, redact, checks } = options;
  const key = `trial-${randomUUID()}`;
  const directory = mkdtempSync(join(realpathSync(tmpdir()), 'xmesh-trial-'));
  try {
    const workingCopies = createWorkingCopies({
      storeDirectory: join(directory, 'store'),
      scratchDirectory: join(directory, 'scratch'),
      layersDirectory: join(directory, 'layers'),
      redact,
    });
    const commit = await workingCopies.captureBase(workspace, key);
    await deleteBaseRef(workspace, key);
    return await callback(() =>
      gradeInTrialWorktree(workingCopies, { workspace, commit }, checks, buildRequest(options)),
    );
  } finally {
    await removeTree(directory);
  }
}

async function inspectCheckout({ workspace, config }: LocalGradingOptions) {
  const repository = getRepositoryOrThrow(workspace);
  const { omittedPaths, providedPaths } = await listCheckoutPaths(repository, config?.copy ?? []);
  const ignoredPaths = [...omittedPaths, ...providedPaths.map(({ path }) => path)];
  return { root: repository.root, workspace, omittedPaths, ignoredPaths };
}

export function gradeWorktree(options: LocalGradingOptions): Promise<LocalGrade> {
  return withCapturedCheckout(options, async (gradeTrial) => {
    const trial = await gradeTrial();
    return { checks: trial.checks, findings: listTrialFindings(trial, await inspectCheckout(options)) };
  });
}

/** Grades the checkout, and finds each pass that a worktree of the same files does not repeat. */
export async function gradeCheckoutAndWorktree(options: LocalGradingOptions): Promise<LocalGrade> {
  const checkout = await inspectCheckout(options);
  const checkedPaths = listFileCheckPaths(options.checks, checkout.root);
  const isIgnored = (path: string) => checkout.ignoredPaths.some((ignoredPath) => isPathWithin(ignoredPath, path));
  // A worktree has the same content for every file that git does not ignore.
  if (checkedPaths.length === options.checks.length && !checkedPaths.some(isIgnored)) return gradeCheckout(options);
  // The capture comes first, since a check may write to the checkout.
  return withCapturedCheckout(options, async (gradeTrial) => {
    const { checks } = await gradeCheckout(options);
    const hasPass = checks.some(({ passed }) => passed);
    return { checks, findings: hasPass ? listTrialFindings(await gradeTrial(), checkout, checks) : [] };
  });
}
