import { type Command, Option } from 'commander';
import { truncateToFirstLine } from '../../common/text/truncate.ts';
import { formatActivity, formatMissionStatus } from '../../contract/mission-status.ts';
import { addJsonCommand, connectAsOperator, type FormatOptions, printResult } from '../command-helpers.ts';
import { createRetryingClient, type EvidenceStepView, followMission, type OutputSegment } from '../mission-progress.ts';
import { formatHangingIndent, printDiagnostic, printJson, printLines } from '../output/terminal.ts';

type LogsOptions = FormatOptions & { follow?: boolean; check?: string };

const OUTPUT_PREFIX = '    | ';

const formatStep = (step: EvidenceStepView) => formatHangingIndent(`${String(step.n).padStart(4)}  `, step.text);

function formatSegment(segment: OutputSegment): string[] {
  const { isContinued, skippedLineCount, lines } = segment;
  return [
    ...(skippedLineCount > 0 ? [`    … ${skippedLineCount} line(s) skipped`] : []),
    ...(isContinued && skippedLineCount === 0 ? [] : [`    $ ${formatActivity(segment)}`]),
    ...lines.map((line) => OUTPUT_PREFIX + line),
  ];
}

async function followLogs(id: string, { json }: FormatOptions): Promise<void> {
  // With --json, every line of standard output is a step.
  const printOutput = json ? printDiagnostic : printLines;
  const mission = await followMission(createRetryingClient(await connectAsOperator()), id, {
    onStep: (step) => printLines(json ? JSON.stringify(step) : formatStep(step)),
    onOutput: (segment) => printOutput(...formatSegment(segment)),
  });
  printDiagnostic(
    `${mission.key} ${truncateToFirstLine(formatMissionStatus(mission))}`,
    `Next: xmesh status ${mission.key}`,
  );
}

async function printCheckOutput(id: string, options: LogsOptions): Promise<void> {
  const api = await connectAsOperator();
  const output = await api.call('checkOutput', { id, query: { check: Number(options.check) } });
  await printResult(options, output, ({ text, outputLog }) => {
    if (!text) return printDiagnostic('The check has no output.');
    printLines(text.replace(/\n$/, ''));
    if (!outputLog) printDiagnostic("This is the blotter's excerpt: the whole output was not stored.");
    else if (outputLog.isTruncated) printDiagnostic('The output exceeded the size limit, so its middle is cut.');
  });
}

async function runLogs(id: string, options: LogsOptions): Promise<void> {
  if (options.follow) return followLogs(id, options);
  if (options.check !== undefined) return printCheckOutput(id, options);
  const evidence = await (await connectAsOperator()).call('evidence', { id });
  if (options.json) return printJson(evidence);
  for (const step of evidence.steps) printLines(formatStep(step));
  if (evidence.steps.length === 0) printDiagnostic(`No steps are recorded. To wait for them: xmesh logs -f ${id}`);
}

export function addLogsCommand(program: Command): void {
  addJsonCommand(program, 'logs <key>', "a doer's evidence log, or a check's output")
    .option('-f, --follow', 'print steps and command output until it is reviewed; with --json, one step to a line')
    .addOption(
      new Option('--check <number>', 'print the whole output of that check; the first is 1').conflicts('follow'),
    )
    .action(runLogs);
}
