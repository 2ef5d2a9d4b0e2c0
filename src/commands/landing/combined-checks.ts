import {
  type Check,
  formatClause,
  type GradedCheck,
  getCheckIdentity,
  isSubstantive,
} from '../../domain/criteria/criteria.ts';
import { findActiveLanding } from '../../domain/landing/landing-state.ts';
import { getRequestedTerms } from '../../domain/mission/configured-terms.ts';
import type { Mission } from '../../domain/mission/mission.ts';
import { DEFAULT_REPOSITORY_CONFIG } from '../../domain/mission/repository-config.ts';
import { findRepository } from '../../git/git-runner.ts';
import { gradeInTrialWorktree } from '../../grading/grade-tree.ts';
import type { TrialTree } from '../../workspace/worktree/trial-worktree.ts';
import type { CoordinatorContext } from '../context.ts';
import { loadHiddenChecks } from '../missions/hidden-checks.ts';
import { buildEnvironmentRequest } from '../missions/mission-environment.ts';
import { applyRepositorySettings, loadRepositorySettings } from '../missions/repository-settings.ts';
import { loadAncestry } from './lineage.ts';

const MAX_OUTPUTS_SHOWN = 3;
const MAX_INHERITED_MISSIONS = 10_000;

/** `source` is the key of the mission that has the check, or `xmesh.toml`. Only an inherited check can be excused. */
type SourcedCheck = { workspace: string; check: Check; source: string; isInherited: boolean };
/** With `isInSomeBase`, one of the tested missions started from the work of `source`, and may rightly have changed it. */
export type CheckFailure = Omit<SourcedCheck, 'check'> & { check: GradedCheck; isInSomeBase: boolean };
/** A commit of the repository, in which each workspace is graded. */
type CombinedTree = Omit<TrialTree, 'workspace'>;

/** Returns the checks that fail on `tree`, which is the target plus the changes of `missions`. */
export type CombinedTester = (tree: CombinedTree, missions: readonly Mission[]) => Promise<CheckFailure[]>;

const getIdentity = ({ workspace, check }: SourcedCheck): string => `${workspace}\0${getCheckIdentity(check)}`;

/** Of equal checks the first is kept, so each list keeps its order. */
function removeDuplicates(checks: readonly SourcedCheck[]): SourcedCheck[] {
  const checksByIdentity = new Map<string, SourcedCheck>();
  for (const entry of checks)
    if (!checksByIdentity.has(getIdentity(entry))) checksByIdentity.set(getIdentity(entry), entry);
  return [...checksByIdentity.values()];
}

/** Those that its offer asked for, and those of the repository that it fixed or that are its only proof. */
async function listOwnChecks(coordinator: CoordinatorContext, { key, offer, booking }: Mission, isInherited: boolean) {
  const hiddenChecks = await loadHiddenChecks(coordinator, offer);
  const requestedChecks = getRequestedTerms(offer).checks;
  const hasOwnProof = [...requestedChecks, ...hiddenChecks].some(isSubstantive);
  const visibleChecks = offer.checks.filter(
    (check, index) => !hasOwnProof || requestedChecks.includes(check) || booking?.checks[index]?.baseline === 'failed',
  );
  return [...visibleChecks, ...hiddenChecks].map((check) => ({
    workspace: offer.workspace,
    check,
    source: key,
    isInherited,
  }));
}

/** Whether one of `missions` continues the mission `key`, or was first offered after that was landed or merged. */
async function isInSomeBase(coordinator: CoordinatorContext, key: string, missions: readonly Mission[]) {
  const source = await coordinator.blotter.queries.findMission(key);
  if (!source) return false;
  const appliedAt = findActiveLanding(source)?.at ?? source.mergedAt;
  const ancestries = await Promise.all(missions.map((mission) => loadAncestry(coordinator, mission)));
  return ancestries.some(
    (ancestry) =>
      ancestry.slice(1).some((mission) => mission.key === key) ||
      (appliedAt !== null && ancestry.every(({ offeredAt }) => offeredAt > appliedAt)),
  );
}

/**
 * Returns a function that tests `root`'s missions in combination. It runs their own checks, the repository's, and those
 * of the missions that were landed on `branch` or merged since their bases. An inherited check that already fails on
 * `target` is no failure.
 */
export function createCombinedTester(
  coordinator: CoordinatorContext,
  { root, branch, target, signal }: { root: string; branch: string | null; target: CombinedTree; signal?: AbortSignal },
): CombinedTester {
  const { blotter, limits, processTag, workingCopies } = coordinator;
  const repository = applyRepositorySettings(loadRepositorySettings(coordinator, root), root, {
    checks: [],
    protect: [],
  });
  const passesOnTarget = new Map<string, boolean>();

  async function listChecks(missions: readonly Mission[]): Promise<SourcedCheck[]> {
    const ancestries = await Promise.all(missions.map((mission) => loadAncestry(coordinator, mission)));
    // A replay on a newer tip was not tested against what landed since its first try, so that try's offer counts.
    const [since = ''] = ancestries
      .flat()
      .map(({ offeredAt }) => offeredAt)
      .sort();
    const isInEveryBase = (key: string) =>
      ancestries.every((ancestry) => ancestry.some((mission) => mission.key === key));
    const appliedMissions = (await blotter.queries.listAppliedMissions(since, MAX_INHERITED_MISSIONS)).filter(
      ({ key, offer, landing }) =>
        !isInEveryBase(key) &&
        findRepository(offer.workspace)?.root === root &&
        (landing?.state !== 'landed' || landing.branch === branch),
    );
    const [ownChecks, inheritedChecks] = await Promise.all([
      Promise.all(missions.map((mission) => listOwnChecks(coordinator, mission, false))),
      Promise.all(appliedMissions.toReversed().map((mission) => listOwnChecks(coordinator, mission, true))),
    ]);
    const repositoryChecks = repository.checks.map((check) => ({
      workspace: root,
      check,
      source: 'xmesh.toml',
      isInherited: true,
    }));
    const checks = removeDuplicates([...ownChecks.flat(), ...repositoryChecks, ...inheritedChecks.flat()]);
    // The tree's code could pass a hidden check's text to a later visible one.
    return checks.sort((left, right) => Number(left.check.isHidden ?? false) - Number(right.check.isHidden ?? false));
  }

  async function listFailures(tree: CombinedTree, entries: readonly SourcedCheck[], missions: readonly Mission[]) {
    const requests = missions.map((mission) =>
      buildEnvironmentRequest(coordinator, mission, {
        runTimeoutMs: limits.runTimeoutMs,
        tag: `${processTag}merge`,
        signal,
      }),
    );
    const config = repository.config ?? DEFAULT_REPOSITORY_CONFIG;
    const failures = new Map<SourcedCheck, GradedCheck>();
    for (const workspace of new Set(entries.map((entry) => entry.workspace))) {
      const workspaceEntries = entries.filter((entry) => entry.workspace === workspace);
      const checks = workspaceEntries.map(({ check }) => check);
      const [firstRequest] = requests;
      if (!firstRequest) break;
      const grade = await gradeInTrialWorktree(workingCopies, { ...tree, workspace }, checks, {
        ...firstRequest,
        config,
        hasRunChecks: checks.some(({ kind }) => kind === 'run'),
        capabilities: [...new Set(requests.flatMap(({ capabilities }) => capabilities))],
        ancestors: requests.flatMap(({ ancestors }) => ancestors),
        commandOptions: { ...firstRequest.commandOptions, timeoutMs: config.checkTimeoutMs ?? limits.runTimeoutMs },
      });
      for (const [index, entry] of workspaceEntries.entries()) {
        const check = grade.checks[index];
        if (check && !check.passed) failures.set(entry, check);
      }
    }
    return failures;
  }

  return async (tree, missions) => {
    const entries = await listChecks(missions);
    const failures = [...(await listFailures(tree, entries, missions))];
    const isUndecided = (entry: SourcedCheck) => entry.isInherited && !passesOnTarget.has(getIdentity(entry));
    if (failures.some(([entry]) => isUndecided(entry))) {
      // A check may read what an earlier command wrote, so the target gets all the inherited ones.
      const inheritedEntries = entries.filter(({ isInherited }) => isInherited);
      const targetFailures = await listFailures(target, inheritedEntries, missions);
      for (const entry of inheritedEntries) passesOnTarget.set(getIdentity(entry), !targetFailures.has(entry));
    }
    return Promise.all(
      failures
        .filter(([entry]) => !entry.isInherited || passesOnTarget.get(getIdentity(entry)))
        .map(async ([entry, check]) => ({
          ...entry,
          check,
          isInSomeBase: await isInSomeBase(coordinator, entry.source, missions),
        })),
    );
  };
}

/** The tree is deleted before this text is read, so it has the first outputs. Only an operator may see a hidden check. */
export function formatFailures(failures: readonly CheckFailure[], revealsHidden: boolean): string {
  return failures
    .map(({ workspace, check, source }, index) => {
      if (check.isHidden && !revealsHidden) return `a hidden check of ${source} failed`;
      const cause = [check.reason, check.environmentProblem].filter(Boolean).join('; ');
      const output = index < MAX_OUTPUTS_SHOWN && check.output ? `\n${check.output.replace(/^/gm, '  ')}` : '';
      return `${formatClause(check, workspace)}: ${cause} (a check of ${source})${output}`;
    })
    .join('\n');
}
