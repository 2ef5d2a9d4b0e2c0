import * as z from 'zod';
import { ServiceError } from '../common/errors.ts';
import { expandHome } from '../common/paths/home-path.ts';
import { truncateToFirstLine } from '../common/text/truncate.ts';
import { getHomeDirectory } from '../config/root-paths.ts';
import { ApiError } from '../contract/client.ts';
import type { ApiCaller } from '../contract/connection.ts';
import { formatMissionStatus } from '../contract/mission-status.ts';
import { type MissionView, missionViewSchema, offerResponseSchema } from '../contract/mission-view.ts';
import { schemas } from '../contract/schemas.ts';
import { CHECK_GRAMMAR } from '../domain/criteria/criteria.ts';
import { type OfferRequest, replayRequestSchema } from '../domain/mission/offer.ts';
import { toAgentHint } from './agent-hints.ts';
import { defineTool, type ToolContext } from './define-tool.ts';
import { includedDetailsSchema, loadIncludedDetails, MAX_INCLUDED_LENGTH } from './included-details.ts';
import { formatBreaksNextStep, formatNextStep, formatRootCauseNextStep, OVERVIEW_NEXT_STEP } from './next-step.ts';
import { formatBreaks, formatMission, formatMissionList, formatRootCause } from './result-format.ts';
import { MAX_WAIT_S, waitForMission } from './wait-for-mission.ts';
import { selectWorkspace } from './workspace-selection.ts';

// Results go into an agent's context, so lists are short.
const LIST_QUERY = { limit: 20 };
const REUSE_QUERY = { reuse: true };

const keySchema = z.string().trim().min(1).describe('A mission key, such as mission-3f9a1c.');

const overviewSchema = z.object({
  counts: schemas.desk.response.shape.counts,
  commissions: z.array(
    missionViewSchema
      .pick({
        key: true,
        status: true,
        intent: true,
        provisional: true,
        settlement: true,
        landing: true,
        by: true,
        offeredAt: true,
      })
      .extend({ standing: z.string() }),
  ),
});

const toMissionResult = <Result extends MissionView>(result: Result) => ({
  result,
  text: formatMission(result),
  nextStep: formatNextStep(result),
});

async function submitOffer(api: ApiCaller, request: OfferRequest, { getProjectDirectory, signal }: ToolContext) {
  const sendOffer = (workspace: OfferRequest['workspace']) =>
    api.call('offer', { body: { ...request, workspace }, query: REUSE_QUERY, signal });
  // With `after`, the service defaults to the workspace of that mission.
  if (request.workspace || request.after) return sendOffer(request.workspace);
  const [directory, deployment] = await Promise.all([getProjectDirectory(), api.call('desk', { signal })]);
  const texts = [request.intent, request.criteria ?? [], request.hiddenCriteria ?? []].flat();
  return sendOffer(selectWorkspace(texts, directory, deployment.workspace)).catch((error: unknown) => {
    if (!(error instanceof ApiError && ['bad-workspace', 'check-path'].includes(error.error.code))) throw error;
    const hint = `${error.error.hint} This client's project is ${directory}: pass \`workspace\` to work elsewhere.`;
    throw new ApiError(error.status, { ...error.error, hint }, { cause: error });
  });
}

const missionTool = defineTool({
  name: 'mesh_mission',
  title: 'Offer a mission',
  description: `Hands a task to another coding agent and returns its key at once. The checks are graded when it is done, \
and an independent critic reviews it. The doer sees nothing of this conversation, so make \`intent\` complete. With no \
\`workspace\` it works in this project: in a git repository on a branch of its own, unless a check names an absolute \
path. Repeating an open offer returns that mission. To try a booked mission again, give \`replay\` and only the fields \
that change, or \`feedback\` to keep its task and say what must change.

${CHECK_GRAMMAR}

Example criteria: "Cover how to roll back.\\nCHECK: contains docs/plan.md ROLLBACK\\nCHECK: run npm test"`,
  annotations: { destructiveHint: false, openWorldHint: false },
  // The server's session has the agent role, which cannot set `allow`.
  input: replayRequestSchema
    .omit({ allow: true })
    .extend({ replay: keySchema.nullish().describe('The key of a booked mission to try again.') }),
  output: offerResponseSchema,
  async run({ replay, feedback, ...args }, context) {
    // Some clients send null for each field that the agent left out, which must not clear what a replay inherits.
    const request: Partial<OfferRequest> = Object.fromEntries(
      Object.entries(args).filter(([, value]) => value !== null),
    );
    // `~` means the client's home directory, which may differ from the service's.
    const homeDirectory = getHomeDirectory(process.env);
    if (request.workspace) request.workspace = expandHome(request.workspace, homeDirectory);
    if (request.protect) request.protect = request.protect.map((glob) => expandHome(glob, homeDirectory));
    const { intent } = request;
    if (!replay && !intent) {
      throw new ServiceError('invalid', 'bad-body', 'Give `intent`, the work to be done, or `replay`, a mission key.');
    }
    if (feedback && !replay) {
      throw new ServiceError('invalid', 'bad-body', '`feedback` requires `replay`, the key of a booked mission.');
    }
    const { signal } = context;
    const api = await context.openSession(signal);
    const result = replay
      ? await api.call('replay', {
          id: replay,
          body: { ...request, feedback: feedback ?? undefined },
          query: REUSE_QUERY,
          signal,
        })
      : await submitOffer(api, { ...request, intent: intent ?? '' }, context);
    return toMissionResult({ ...result, warnings: result.warnings.map(toAgentHint) });
  },
});

async function getOverview({ openSession, signal }: ToolContext): Promise<z.infer<typeof overviewSchema>> {
  const api = await openSession(signal);
  const [{ counts }, { commissions }] = await Promise.all([
    api.call('desk', { signal }),
    api.call('missions', { query: LIST_QUERY, signal }),
  ]);
  const entries = commissions.map((mission) => ({
    ...mission,
    intent: truncateToFirstLine(mission.intent),
    standing: truncateToFirstLine(formatMissionStatus(mission)),
  }));
  return overviewSchema.parse({ counts, commissions: entries });
}

const statusTool = defineTool({
  name: 'mesh_status',
  title: 'Read a mission, or the board',
  description: `With \`key\`, one mission: its checks, review and changed files. \`provisional.outcome\` is what end of \
day will say: matched, break or no-counterparty. With no key, the ${LIST_QUERY.limit} newest missions.`,
  annotations: { readOnlyHint: true, openWorldHint: false },
  input: z.strictObject({
    key: keySchema.nullish(),
    wait: z
      .union([z.number().min(0), z.boolean()], 'give a number of seconds, such as 45')
      .nullish()
      .describe(`Seconds to wait until it is booked and reviewed. One call waits ${MAX_WAIT_S} at most: call again.`),
    include: z
      .preprocess(
        (value) => (typeof value === 'string' ? value.split(/\s*,\s*/) : value),
        z.array(includedDetailsSchema.keyof()),
      )
      .nullish()
      .describe(
        `With \`key\`: its diff, the doer's evidence log, or its run checks' output. About ${MAX_INCLUDED_LENGTH} characters in all.`,
      ),
  }),
  output: z.union([missionViewSchema.extend({ included: includedDetailsSchema.optional() }), overviewSchema]),
  async run({ key, wait, include }, context) {
    if (!key) {
      if (include?.length) throw new ServiceError('invalid', 'bad-body', '`include` requires `key`, a mission key.');
      const result = await getOverview(context);
      return { result, text: formatMissionList(result.commissions), nextStep: OVERVIEW_NEXT_STEP };
    }
    const mission = await waitForMission(key, wait === true ? MAX_WAIT_S : Number(wait ?? 0), context);
    if (!include?.length) return toMissionResult(mission);
    const { signal } = context;
    const included = await loadIncludedDetails(await context.openSession(signal), mission, include, signal);
    const { text, ...missionResult } = toMissionResult({ ...mission, included });
    const includedLines = Object.entries(included).map(([name, detail]) => `Its ${name}: ${JSON.stringify(detail)}`);
    return { ...missionResult, text: [text, ...includedLines].join('\n') };
  },
});

const breaksTool = defineTool({
  name: 'mesh_breaks',
  title: 'Read the breaks queue',
  description: `What waits for a person: breaks, attention (provisional breaks, root causes, unreviewed deliveries) and \
open approval cards, the ${LIST_QUERY.limit} newest of each. Only a person can rule or grant a card.`,
  annotations: { readOnlyHint: true, openWorldHint: false },
  input: z.strictObject({}),
  output: schemas.breaks.response.extend({
    breaks: z.array(schemas.breaks.response.shape.breaks.element.omit({ exits: true })),
    approvals: schemas.approvals.response.shape.approvals,
  }),
  async run(_args, { openSession, signal }) {
    const api = await openSession(signal);
    const [queue, { approvals }] = await Promise.all([
      api.call('breaks', { query: LIST_QUERY, signal }),
      api.call('approvals', { query: LIST_QUERY, signal }),
    ]);
    // `exits` are REST requests that need the operator role.
    const breaks = queue.breaks.map(({ exits: _exits, ...entry }) => entry);
    return {
      result: { ...queue, breaks, approvals },
      text: formatBreaks({ ...queue, approvals }),
      nextStep: formatBreaksNextStep(breaks.length + queue.attention.length + approvals.length),
    };
  },
});

const rootCauseTool = defineTool({
  name: 'mesh_rca',
  title: 'Read why a mission broke',
  description: `Why a mission broke or could not be filled: the objections, and which of criteria, artefact, environment, \
constitution or rubric the evidence implicates. It costs nothing, except with \`deep\`.`,
  annotations: { destructiveHint: false, openWorldHint: false },
  input: z.strictObject({
    key: keySchema,
    deep: z.boolean().nullish().describe('Also hand the question to a read-only mission, on your budget.'),
  }),
  output: schemas.rootCause.response,
  async run({ key, deep }, { openSession, signal }) {
    const api = await openSession(signal);
    const getRootCause = () => api.call('rootCause', { id: key, signal });
    let result = await getRootCause();
    // An agent repeats the call to read the deep report, so a repeat must not offer a second one.
    if (deep && (!result.deep || ['root-cause', 'withdrawn'].includes(result.deep.status))) {
      await api.call('deepReport', { id: key, signal });
      result = await getRootCause();
    }
    return { result, text: formatRootCause(result), nextStep: formatRootCauseNextStep(result) };
  },
});

const abandonTool = defineTool({
  name: 'mesh_abandon',
  title: 'Withdraw a mission',
  description: 'Withdraws an open mission that you offered. Its agent is stopped, and its files are left as they are.',
  annotations: { destructiveHint: true, openWorldHint: false },
  input: z.strictObject({ key: keySchema }),
  output: missionViewSchema,
  async run({ key }, { openSession, signal }) {
    const api = await openSession(signal);
    return toMissionResult(await api.call('abandon', { id: key, signal }));
  },
});

export const TOOLS = [missionTool, statusTool, breaksTool, rootCauseTool, abandonTool];
