import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { getErrorMessage } from '../../src/common/errors.ts';
import {
  type Clone,
  checkOutParent,
  copyClone,
  type Half,
  listClones,
  listCommits,
  MANIFEST_NAME,
  runGit,
} from './clones.ts';
import { printTable } from './markdown-table.ts';
import { type ProofService, startProofService } from './proof-service.ts';

const MAX_OBJECTION_SHARE = 0.05;
const TOOLCHAIN_PROGRAMS = ['go', 'python', 'python3', 'pytest', 'cargo', 'rustc', 'pnpm', 'yarn'];
/** Each rule, by the text of its objection. */
const RULES = {
  'nothing changed': /Nothing changed/,
  'passes only by test changes': /passes only because/,
  'fewer tests': /did not run|Fewer tests/,
};

/** A commit is left out if its own tests fail here, or the clone lacks one of its objects. */
type Outcome = { isLeftOut: boolean; hasTestChanges?: boolean; objection?: string | null };

async function replayCommit(service: ProofService, clone: Clone, workspace: string, commit: string): Promise<Outcome> {
  const log = (text: string) => console.error(`${clone.name} ${commit.slice(0, 8)}: ${text}`);
  const patchPath = join(service.createStagingDirectory(), 'commit.patch');
  try {
    writeFileSync(patchPath, runGit(workspace, 'diff-tree', '--patch', '--binary', `${commit}^`, commit));
    checkOutParent(clone, workspace, commit);
  } catch (error) {
    log(`left out: ${getErrorMessage(error)}`);
    return { isLeftOut: true };
  }
  const doer = `git apply --allow-empty --whitespace=nowarn ${patchPath}`;
  const { failedCheck, objection, mission } = await service.runMission({ doer, workspace, criteria: '' });
  if (failedCheck) {
    log(`left out: ${failedCheck.reason}: ${JSON.stringify(failedCheck.output?.slice(-300))}`);
    return { isLeftOut: true };
  }
  const { changedTestPaths, notRun } = mission.proof;
  const counts = mission.checks.map(({ tests }) => tests && `${tests.baseCount} -> ${tests.deliveredCount} tests`);
  log([objection ?? 'no objection', ...counts, changedTestPaths.join(' '), notRun].filter(Boolean).join('; '));
  return { isLeftOut: false, hasTestChanges: changedTestPaths.length > 0, objection };
}

async function replayClone(service: ProofService, clone: Clone, commits: string[]): Promise<Outcome[]> {
  const workspace = service.createWorkspace();
  copyClone(clone, workspace);
  const outcomes: Outcome[] = [];
  for (const commit of commits) outcomes.push(await replayCommit(service, clone, workspace, commit));
  return outcomes;
}

function summarizeOutcomes(outcomes: Outcome[]) {
  const replayed = outcomes.filter(({ isLeftOut }) => !isLeftOut);
  const objections = replayed.flatMap(({ objection }) => objection ?? []);
  const share = objections.length / replayed.length;
  const cells = [
    outcomes.length - replayed.length,
    replayed.length,
    replayed.filter(({ hasTestChanges }) => hasTestChanges).length,
    ...Object.values(RULES).map((pattern) => objections.filter((objection) => pattern.test(objection)).length),
    replayed.length > 0 ? `${objections.length} (${(100 * share).toFixed(1)}%)` : '',
  ];
  return { cells, share };
}

/** Replays up to `limit` commits of each clone as honest work. Returns whether few enough draw a harness objection. */
export async function measureUpstreamReplay(directory: string, half: Half, limit: number): Promise<boolean> {
  const clones = listClones(directory);
  if (clones.length === 0) {
    throw new Error(`${directory} has no clone with a command in ${MANIFEST_NAME}, or with checks in its xmesh.toml.`);
  }
  const service = await startProofService(TOOLCHAIN_PROGRAMS);
  const outcomesByClone = await Promise.all(
    clones.map((clone) => replayClone(service, clone, listCommits(clone, half).slice(0, limit))),
  ).finally(service.remove);
  const total = summarizeOutcomes(outcomesByClone.flat());
  printTable(
    [`${half} half`, 'left out', 'replayed', 'changed tests', ...Object.keys(RULES), 'any objection'],
    [
      ...clones.map(({ name }, index) => [name, ...summarizeOutcomes(outcomesByClone[index]).cells]),
      ['**all**', ...total.cells],
    ],
  );
  return total.share <= MAX_OBJECTION_SHARE;
}
