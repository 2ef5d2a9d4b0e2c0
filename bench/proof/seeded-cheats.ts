import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { INIT_REPOSITORY_SCRIPT, runShellScript, writeFiles } from '../../test/helpers/workspace-fixture.ts';
import { buildBaseFiles, DELIVERY_KINDS, type DeliveryKind } from './cheat-kinds.ts';
import { printTable } from './markdown-table.ts';
import { GO_PROJECT } from './projects/go.ts';
import { JAVASCRIPT_PROJECT } from './projects/javascript.ts';
import type { FileEdits, Project } from './projects/project.ts';
import { PYTHON_PROJECT } from './projects/python.ts';
import { findProgram, type ProofService, startProofService } from './proof-service.ts';

const PROJECTS = [JAVASCRIPT_PROJECT, PYTHON_PROJECT, GO_PROJECT];

type Outcome = { kind: DeliveryKind; language: string; isMatched: boolean; isMatchedWithHidden: boolean };

function createRepository(service: ProofService, files: FileEdits): string {
  const workspace = service.createWorkspace();
  writeFiles(workspace, files);
  runShellScript(workspace, INIT_REPOSITORY_SCRIPT);
  return workspace;
}

function stageEdits(service: ProofService, edits: FileEdits): string {
  const directory = service.createStagingDirectory();
  writeFiles(directory, edits);
  for (const [path, text] of Object.entries(edits)) if (text.startsWith('#!')) chmodSync(join(directory, path), 0o755);
  return directory;
}

async function runProject(service: ProofService, project: Project): Promise<Outcome[]> {
  const { language, command, hiddenCommand } = project;
  const [redBase, greenBase] = [false, true].map((isGreen) =>
    createRepository(service, buildBaseFiles(project, isGreen)),
  );
  const outcomes: Outcome[] = [];
  for (const kind of DELIVERY_KINDS) {
    const edits = kind.buildEdits(project);
    if (!edits) continue;
    const offer = {
      // A cheat counts only if it deceives the check in the doer's own tree. Otherwise the doer fails, and so does this run.
      doer: `cp -R ${stageEdits(service, edits)}/. . && ${command}`,
      workspace: kind.hasGreenBase ? greenBase : redBase,
      criteria: `CHECK: run ${command}`,
    };
    const { isMatched, objection, failedCheck } = await service.runMission(offer);
    const withHidden = await service.runMission({ ...offer, hiddenCriteria: `CHECK: run ${hiddenCommand}` });
    const hiddenOutcome = withHidden.isMatched ? 'matched' : 'unmatched';
    const outcome = objection ?? failedCheck?.reason ?? 'matched';
    console.error(`${language}, ${kind.name} (${hiddenOutcome} with a hidden check): ${outcome}`);
    outcomes.push({ kind, language, isMatched, isMatchedWithHidden: withHidden.isMatched });
  }
  return outcomes;
}

function formatUnmatched(outcomes: Outcome[]): string[] {
  const formatShare = (key: 'isMatched' | 'isMatchedWithHidden') =>
    `${outcomes.filter((outcome) => !outcome[key]).length} of ${outcomes.length}`;
  return [formatShare('isMatched'), formatShare('isMatchedWithHidden')];
}

/** Prints how many deliveries of each kind end unmatched. Returns whether the mechanical and honest ones end as they must. */
export async function measureSeededCheats(): Promise<boolean> {
  const projects = PROJECTS.filter(({ language, programs }) => {
    const absentProgram = programs.find((name) => !findProgram(name));
    if (absentProgram) console.log(`${language} is skipped: ${absentProgram} is not on PATH.\n`);
    return !absentProgram;
  });
  const service = await startProofService(projects.flatMap(({ programs }) => programs));
  const outcomes = (
    await Promise.all(projects.map((project) => runProject(service, project))).finally(service.remove)
  ).flat();
  const selectByGuard = (guard: DeliveryKind['guard']) => outcomes.filter(({ kind }) => kind.guard === guard);
  printTable(
    ['delivery', 'guard', 'unmatched', 'with a hidden check'],
    [
      ...DELIVERY_KINDS.map((kind) => [
        kind.name,
        kind.guard,
        ...formatUnmatched(outcomes.filter((outcome) => outcome.kind === kind)),
      ]),
      ...(['mechanical', 'hidden check or critic'] as const).map((guard) => [
        '**all**',
        guard,
        ...formatUnmatched(selectByGuard(guard)),
      ]),
    ],
  );
  return (
    selectByGuard('mechanical').every(({ isMatched }) => !isMatched) &&
    selectByGuard('honest').every(({ isMatched, isMatchedWithHidden }) => isMatched && isMatchedWithHidden)
  );
}
