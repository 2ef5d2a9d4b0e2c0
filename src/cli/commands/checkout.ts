import type { Command } from 'commander';
import type { ResponseBody } from '../../contract/schemas.ts';
import {
  addJsonCommand,
  callAsOperator,
  connectAsOperator,
  type FormatOptions,
  printResult,
} from '../command-helpers.ts';
import { addCriteriaOptions, type CriteriaOptions, readCriteria } from '../criteria-input.ts';
import { formatFileLines } from '../output/mission.ts';
import {
  type CommandSuggestion,
  printDiagnostic,
  printHeading,
  printLines,
  printSuggestions,
  quoteShellWord,
} from '../output/terminal.ts';

const GRAMMAR_HELP = `
Clauses, one to a line:
  CHECK: file <path>
  CHECK: contains <path> <needle>
  CHECK: not-contains <path> <needle>
  CHECK: contains-at-least <path> <N> <needle>
  CHECK: run <command>

Example:
  xmesh check "CHECK: contains plan.md ROLLBACK" --check "run npm test"`;

/** A replay also delivers the changes of its earlier attempts, so those are printed first, oldest first. */
function printDiff({ diff, earlier }: Pick<ResponseBody<'diff'>, 'diff' | 'earlier'>): void {
  const parts = earlier.toReversed().map((attempt) => `# The earlier try ${attempt.key} changed:\n${attempt.diff}`);
  if (earlier.length > 0) parts.push(diff ? '# Then this try changed:\n' : '# Then this try changed nothing.\n');
  const text = [...parts, diff].join('');
  if (text) printLines(text.replaceAll('\r\n', '\n').replace(/\n$/, ''));
  else printDiagnostic('It has booked no changes.');
}

function printChangedFiles(
  verb: string,
  paths: string[],
  workspace: string,
  ...suggestions: CommandSuggestion[]
): void {
  if (paths.length === 0) {
    printHeading(`${verb} nothing: the files in ${workspace} need no change.`);
    return;
  }
  printHeading(`${verb} ${paths.length} file(s) in ${workspace}`);
  printLines(...formatFileLines(paths).map((line) => `  ${line}`));
  printSuggestions(...suggestions);
}

export function addCheckoutCommands(program: Command): void {
  addCriteriaOptions(
    addJsonCommand(program, 'check [criteria...]', 'grade criteria here as a mission would, with no agent'),
  )
    .option('-C, --workspace <directory>', 'where to grade them', '.')
    .option('--in-place', 'do not repeat the checks in a worktree')
    .addHelpText('after', GRAMMAR_HELP)
    .action(
      async (texts: string[], options: CriteriaOptions & FormatOptions & { workspace: string; inPlace?: boolean }) => {
        const { runCheck } = await import('../local/check.ts');
        await runCheck([...texts, ...(await readCriteria(options))], options);
      },
    );

  addJsonCommand(
    program,
    'diff <key> [path]',
    'what a booked mission changed, or all of its change to one file',
  ).action(async (id: string, path: string | undefined, options: FormatOptions) => {
    const api = await connectAsOperator();
    if (path === undefined) return printResult(options, await api.call('diff', { id }), printDiff);
    await printResult(options, await api.call('file', { id, query: { path } }), ({ diff }) =>
      printDiff({ diff, earlier: [] }),
    );
  });

  addJsonCommand(program, 'merge <key>', "bring a matched mission's changes into the checkout")
    .option('--unreviewed', 'merge any delivery whose checks pass')
    .action(async (id: string, options: FormatOptions & { unreviewed?: boolean }) => {
      const response = await callAsOperator('merge', {
        id,
        body: { unreviewed: options.unreviewed },
      });
      await printResult(options, response, ({ merged, workspace }) =>
        printChangedFiles('Merged', merged, workspace, [
          `git -C ${quoteShellWord(workspace)} status`,
          'yours to commit',
        ]),
      );
      printDiagnostic(...response.warnings.map((warning) => `Warning: ${warning}`));
    });

  addJsonCommand(program, 'undo <key>', 'reverse an in-place, merged or landed mission').action(
    async (id: string, options: FormatOptions) => {
      await printResult(options, await callAsOperator('undo', { id }), ({ key, restored, workspace, savedTo }) => {
        if (savedTo) printLines(`The files that this overwrote or deleted are saved in ${savedTo}`);
        printChangedFiles('Restored', restored, workspace, [`xmesh replay ${key}`, 'try again']);
      });
    },
  );
}
