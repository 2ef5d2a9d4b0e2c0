import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { ApiCaller } from '../../contract/connection.ts';
import { formatMissionStatus } from '../../contract/mission-status.ts';
import { EXIT_CODES } from '../exit-codes.ts';
import { formatCheckLines } from '../output/checks.ts';
import {
  formatHangingIndent,
  formatTable,
  printDiagnostic,
  printHeading,
  printLines,
  printSection,
  printSuggestions,
} from '../output/terminal.ts';
import { type DemoService, withDemoService } from './demo-service.ts';
import { DEMO_SCENARIOS, SCRIPTED_MINDS } from './scenarios.ts';

const MISSION_TIMEOUT_S = 120;

class DemoAssertionError extends Error {}

function assertEqual(subject: string, actual: unknown, expected: unknown): void {
  if (isDeepStrictEqual(actual, expected)) return;
  throw new DemoAssertionError(`${subject} is ${JSON.stringify(actual)}; expected ${JSON.stringify(expected)}.`);
}

const formatRow = (label: string, ...rows: string[]): string => formatHangingIndent(label.padEnd(19), rows.join('\n'));

async function runScenario(
  { api, directory }: DemoService,
  scenario: (typeof DEMO_SCENARIOS)[number],
  scenarioNumber: number,
): Promise<string> {
  const workspace = join(directory, scenario.workspace);
  mkdirSync(workspace);
  const body = { intent: scenario.intent, criteria: [...scenario.criteria], workspace, isolation: 'none' as const };
  const { key: id } = await api.call('offer', { body });
  const mission = await api.call('mission', { id, query: { wait: MISSION_TIMEOUT_S } });
  const { steps } = await api.call('evidence', { id });
  const { checks, review, provisional } = mission;
  printSection(`${scenarioNumber}. ${scenario.title}`, [
    formatRow('offer', `${id}: ${scenario.intent}`),
    formatRow('doer (scripted)', ...steps.map((step) => `step ${step.n}: ${step.text}`)),
    formatRow('checks', ...formatCheckLines(checks, workspace)),
    formatRow('critic (scripted)', ...review.verdicts.map(({ verdict, reason }) => `${verdict}: ${reason}`)),
    formatRow('outcome', formatMissionStatus(mission)),
  ]);
  const passedCount = checks.filter((check) => check.passed).length;
  assertEqual(
    `Mission ${scenarioNumber}`,
    { outcome: provisional?.outcome, review: review.state, passed: passedCount },
    scenario.expected,
  );
  printLines('', `  ${scenario.explanation}`);
  return id;
}

async function runEndOfDay(api: ApiCaller, keys: string[]): Promise<void> {
  await api.call('endOfDay');
  const missions = await Promise.all(keys.map((id) => api.call('mission', { id })));
  const rows = missions.map(({ key, settlement }) => [
    key,
    settlement?.outcome ?? null,
    settlement?.paid ? 'the doer is paid one unit of authority' : (settlement?.reason ?? null),
  ]);
  printSection('4. End of day settles the blotter', formatTable(rows));
  const queued = missions.map((mission) => mission.queued);
  assertEqual('Which missions are in the breaks queue', queued, [false, true, true]);
  printLines('', '  A person sees only the two breaks.');
}

async function dismissBreak(api: ApiCaller, id: string): Promise<void> {
  const { implicated } = await api.call('rootCause', { id });
  const ruledMission = await api.call('rule', { id, body: { verdict: 'dismissed', note: 'Scripted by the demo.' } });
  const { nodes } = await api.call('authority');
  const authority = nodes.reduce((sum, node) => sum + node.authority, 0);
  printSection('5. A person upholds the objection (scripted too: the demo types for them)', [
    `$ xmesh rca ${id}`,
    `  implicated: ${implicated.resource}, the standing rules that a doer works under`,
    `$ xmesh rule ${id} dismissed`,
    `  ${formatMissionStatus(ruledMission)}`,
  ]);
  assertEqual('What is implicated', implicated.resource, 'constitution');
  assertEqual('The ruling', [ruledMission.ruling?.verdict, ruledMission.queued, authority], ['dismissed', false, 1]);
  printLines(
    '',
    `  The delivery is dismissed and earns nothing. The doer ends the day with ${authority} unit of authority.`,
  );
}

export async function runDemo(): Promise<void> {
  printHeading('xmesh demo');
  printLines(
    'A mission is a task and the checks that would settle it. One agent, the doer, fills it.',
    'Another, the critic, reviews it. At end of day, a person sees only what did not match.',
    '',
    'Both agents here are scripted: no model runs and no account is used. The rest is the real service,',
    'starting now in a throwaway directory. (Its very first start downloads the Temporal server.)',
  );
  try {
    await withDemoService(SCRIPTED_MINDS, async (demoService) => {
      const keys: string[] = [];
      for (const scenario of DEMO_SCENARIOS) keys.push(await runScenario(demoService, scenario, keys.length + 1));
      await runEndOfDay(demoService.api, keys);
      await dismissBreak(demoService.api, keys.at(-1) ?? '');
    });
  } catch (error) {
    if (!(error instanceof DemoAssertionError)) throw error;
    printDiagnostic(`The demo had an unexpected result. ${error.message}`, '`xmesh doctor` may say why.');
    process.exitCode = EXIT_CODES.finding;
    return;
  }
  printLines('', "The demo's service is stopped, and its files are removed.");
  printSuggestions(
    ['xmesh doctor', 'see which real agents are ready'],
    ['xmesh', 'start the service'],
    ['xmesh mcp-config', 'let your own agent offer missions'],
  );
}
