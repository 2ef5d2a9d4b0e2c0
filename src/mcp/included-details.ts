import * as z from 'zod';
import { truncateMiddle } from '../common/text/truncate.ts';
import { ApiError } from '../contract/client.ts';
import { type ApiCaller, isServiceUnavailable } from '../contract/connection.ts';
import type { MissionView } from '../contract/mission-view.ts';

/** The size of all that one call includes, divided equally among its parts. */
export const MAX_INCLUDED_LENGTH = 30_000;
const MAX_OUTPUT_COUNT = 10;

export const includedDetailsSchema = z.object({
  diff: z.string().optional().describe('Its changes, after those of its earlier tries'),
  evidence: z.string().optional().describe("The steps of the doer's evidence log"),
  output: z.string().optional().describe('The output of its graded run checks, failed ones first'),
});
type IncludedDetails = z.infer<typeof includedDetailsSchema>;
type DetailName = keyof IncludedDetails;
type DetailLoader = (api: ApiCaller, mission: MissionView, maxLength: number, signal: AbortSignal) => Promise<string>;

/** Truncates each section separately, so that a long one cannot displace the others. */
const joinSections = (sections: readonly string[], maxLength: number): string =>
  sections.map((section) => truncateMiddle(section, Math.floor(maxLength / sections.length))).join('\n');

const LOADERS: Record<DetailName, DetailLoader> = {
  async diff(api, { key }, maxLength, signal) {
    const { diff, earlier } = await api.call('diff', { id: key, signal });
    if (earlier.length === 0) return truncateMiddle(diff, maxLength);
    const tries = [...earlier.toReversed(), { key, diff }];
    return joinSections(
      tries.map((entry) => `# ${entry.key}\n${entry.diff}`),
      maxLength,
    );
  },
  async evidence(api, { key }, maxLength, signal) {
    const { steps } = await api.call('evidence', { id: key, signal });
    return truncateMiddle(steps.map(({ n, text }) => `step ${n}: ${text}`).join('\n'), maxLength);
  },
  async output(api, { key, checks }, maxLength, signal) {
    const gradedChecks = checks
      .flatMap((check, index) =>
        check.kind === 'run' && check.passed !== null && !check.isHidden ? { ...check, number: index + 1 } : [],
      )
      .sort((left, right) => Number(left.passed) - Number(right.passed))
      .slice(0, MAX_OUTPUT_COUNT);
    const sections = gradedChecks.map(async ({ number, passed, command, output = '' }) => {
      const { text } = await api
        .call('checkOutput', { id: key, query: { check: number }, signal })
        .catch((error: unknown) => {
          if (!(error instanceof ApiError) || isServiceUnavailable(error)) throw error;
          // The whole output has been deleted, or is on another host.
          return { text: output };
        });
      return `# check ${number} ${passed ? 'passed' : 'failed'}: ${command}\n${text}`;
    });
    return joinSections(await Promise.all(sections), maxLength);
  },
};

export async function loadIncludedDetails(
  api: ApiCaller,
  mission: MissionView,
  requestedNames: readonly DetailName[],
  signal: AbortSignal,
): Promise<IncludedDetails> {
  const names = [...new Set(requestedNames)];
  const maxLength = Math.floor(MAX_INCLUDED_LENGTH / names.length);
  const entries = names.map(async (name) => [name, await LOADERS[name](api, mission, maxLength, signal)]);
  return Object.fromEntries(await Promise.all(entries));
}
