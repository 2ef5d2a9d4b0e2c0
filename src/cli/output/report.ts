import type { ReportSection } from '../../contract/report-schemas.ts';
import type { ResponseBody } from '../../contract/schemas.ts';
import { listDeploymentProblems } from './deployment-problems.ts';
import { formatTable, formatUsd, printHeading, printLines, printSection, printSuggestions } from './terminal.ts';

type Report = ResponseBody<'report'>;

function printReportSection(title: string, { total, missions }: ReportSection): void {
  const rows = formatTable(missions.map(({ key, intent }) => [key, intent]));
  const entries = missions.map(
    ({ detail, command }, index) => `${rows[index]}\n  ${formatTable([[command, `# ${detail}`]])}`,
  );
  if (total > missions.length) entries.push(`and ${total - missions.length} more: raise --limit`);
  printSection(`${title} (${total})`, entries);
}

function formatCostTotal({ statedUsd, statedCount, unknownCount }: Report['cost']['total']): string {
  const parts = [
    statedCount > 0 && `${formatUsd(statedUsd)} stated for ${statedCount} run(s)`,
    unknownCount > 0 && `${unknownCount} run(s) of unknown cost`,
  ];
  return parts.filter(Boolean).join(', and ') || 'no runs';
}

export function printReport(report: Report, deployment: ResponseBody<'desk'>): void {
  const { since, ready, landed, needsPerson, running, cost } = report;
  const personTotal = Object.values(needsPerson).reduce((sum, { total }) => sum + total, 0);
  printHeading(`Report since ${since}`);
  printLines(
    `  ready to land: ${ready.total}, landed: ${landed.total}, needs a person: ${personTotal}, still running: ${running.total}`,
  );
  printSection('Deployment', listDeploymentProblems(deployment));
  printReportSection('Ready to land', ready);
  printReportSection('Landed', landed);
  printReportSection('Needs a person: breaks', needsPerson.breaks);
  printReportSection('Needs a person: provisional breaks', needsPerson.provisionalBreaks);
  printReportSection('Needs a person: attention', needsPerson.attention);
  printReportSection('Needs a person: approval cards', needsPerson.cards);
  printReportSection('Still running', running);
  printSection(
    'Cost',
    formatTable((['fill', 'review', 'total'] as const).map((name) => [name, formatCostTotal(cost[name])])),
  );
  if (ready.total > 0) printSuggestions(['xmesh land --all', 'land what is ready']);
}
