import { readCheckOutput } from '../../src/commands/command-output/read-check-output.ts';
import { getMissionOrThrow } from '../../src/commands/context.ts';
import { validateAbandon } from '../../src/commands/missions/abandon.ts';
import { revealHiddenChecks } from '../../src/commands/missions/hidden-checks.ts';
import { listHiddenCriteriaWarnings } from '../../src/commands/missions/hidden-criteria.ts';
import { createOffer, validateNewOffer } from '../../src/commands/missions/offer.ts';
import { listOfferWarnings } from '../../src/commands/missions/offer-validation.ts';
import { releaseMission } from '../../src/commands/missions/release.ts';
import { withValidatedReplay } from '../../src/commands/missions/replay.ts';
import { resolveRepositoryFilter } from '../../src/commands/missions/workspace-location.ts';
import { recordNote } from '../../src/commands/note.ts';
import { readDeliveredFile, readEarlierDiffs, readMissionDiff } from '../../src/commands/repository/diffs.ts';
import { mergeMission } from '../../src/commands/repository/merge.ts';
import { undoMission } from '../../src/commands/repository/undo.ts';
import { requestDeepReport } from '../../src/commands/settlement/deep-report.ts';
import { validateRuling } from '../../src/commands/settlement/ruling.ts';
import { recordJudgeVerdict, requestReviewAgain } from '../../src/commands/settlement/verdict.ts';
import { listClauseLetters } from '../../src/domain/harness/harness.ts';
import { getMissionStatus, isDeepReport, type Mission } from '../../src/domain/mission/mission.ts';
import { listUngradedChecks, type OfferRequest } from '../../src/domain/mission/offer.ts';
import { isMatchedOrValidated } from '../../src/domain/settlement/matching.ts';
import { assertExplainable } from '../../src/domain/settlement/preconditions.ts';
import { isReviewed } from '../../src/domain/settlement/review.ts';
import { analyzeRootCause, listObjections } from '../../src/domain/settlement/root-cause.ts';
import type { ApiContext, RouteCall, RouteHandlers } from '../context.ts';
import { getSeq, readPaginated } from '../pagination.ts';
import { toCheckView, toEventView, toMissionView, toVerdictView } from '../views.ts';

// Long enough to stop an agent and list its files. The withdrawal itself is already on the blotter.
const WITHDRAWAL_WAIT_MS = 20_000;
const MAX_EARLIER_DIFFS = 50;

export function createMissionHandlers(context: ApiContext) {
  const { coordinator } = context;
  const { queries, subscribe } = coordinator.blotter;
  const getMission = (key: string) => getMissionOrThrow(queries, key);
  const getMissionView = async (key: string) => toMissionView(context, await getMission(key));

  /** Returns the mission once `isReady` holds, or its current state after `timeoutMs` or an abort. */
  async function waitForMission(
    key: string,
    isReady: (mission: Mission) => boolean,
    timeoutMs: number,
    signal: AbortSignal,
  ) {
    let resolveWait = (_mission?: Mission) => {};
    const waitResult = new Promise<Mission | undefined>((resolve) => {
      resolveWait = resolve;
    });
    const unsubscribe = subscribe(({ missions }) => {
      const mission = missions.get(key);
      if (mission && isReady(mission)) resolveWait(mission);
    });
    const timer = setTimeout(resolveWait, timeoutMs);
    signal.addEventListener('abort', () => resolveWait());
    try {
      const mission = await getMission(key);
      return isReady(mission) ? mission : ((await waitResult) ?? (await getMission(key)));
    } finally {
      clearTimeout(timer);
      unsubscribe();
    }
  }

  async function buildOfferResponse(key: string, hiddenCriteria?: OfferRequest['hiddenCriteria']) {
    const mission = await getMission(key);
    const missionJson = toMissionView(context, mission);
    const warnings = isDeepReport(mission) ? [] : listOfferWarnings(coordinator, mission.offer);
    warnings.push(...listHiddenCriteriaWarnings(hiddenCriteria));
    const isFeedbackOnMatch =
      mission.weakened?.terms.join() === 'feedback' &&
      isMatchedOrValidated(await getMission(mission.offer.parent ?? key));
    if (mission.weakened && !isFeedbackOnMatch) {
      const weakenedFields = mission.weakened.terms.join(', ');
      warnings.push(
        `This replay changes or weakens terms of ${missionJson.parent} (${weakenedFields}), so it cannot supersede that mission's break.`,
      );
    }
    if (missionJson.status === 'deferred') {
      const isReleasable = missionJson.trigger === 'agent' && !mission.account;
      const releaseHint = isReleasable ? ` An operator can lift a budget's hold: xmesh release ${key}` : '';
      const untilText = missionJson.deferredUntil ? ` until ${missionJson.deferredUntil}` : '';
      warnings.push(`Deferred${untilText}: it waits for ${missionJson.waitingFor}.${releaseHint}`);
    }
    return { ...missionJson, warnings };
  }

  const handleOffer = async ({ request, body, query }: Omit<RouteCall<'offer'>, 'id'>) =>
    buildOfferResponse(await createOffer(coordinator, request, body, query.reuse), body.hiddenCriteria);

  return {
    offer: handleOffer,
    offerWorld: handleOffer,
    async preview({ request, body }) {
      const { validatedOffer } = await validateNewOffer(coordinator, request.caller, 'mission-preview', body);
      const workspace = validatedOffer.place === 'own' && !validatedOffer.after ? null : validatedOffer.workspace;
      return {
        checks: listUngradedChecks(validatedOffer),
        workspace,
        isolation: validatedOffer.isolation,
        warnings: [
          ...listOfferWarnings(coordinator, validatedOffer),
          ...listHiddenCriteriaWarnings(body.hiddenCriteria),
        ],
      };
    },

    async missions({ query }) {
      const repository = query.repository && resolveRepositoryFilter(query.repository);
      const filter = { ...query, repository };
      const { items, next } = await readPaginated(query, (slice) => queries.listMissions(filter, slice), getSeq);
      return { commissions: items.map((mission) => toMissionView(context, mission)), next };
    },
    async mission({ request, id, query, signal }) {
      const mission = await (query.wait ? waitForMission(id, isReviewed, query.wait * 1000, signal) : getMission(id));
      const hiddenChecks = await revealHiddenChecks(coordinator, mission, request.caller);
      return {
        ...toMissionView(context, mission),
        ...(hiddenChecks && { hiddenChecks: hiddenChecks.map(toCheckView) }),
      };
    },
    async events({ id }) {
      const { settlement } = await getMission(id);
      const page = settlement && (await queries.findEventBySeq(settlement.page));
      const events = [...(await queries.listMissionEvents(id)), ...(page ? [page] : [])];
      return { events: events.sort((left, right) => left.seq - right.seq).map(toEventView) };
    },
    evidence: async ({ id, query }) => ({ steps: await queries.listSteps((await getMission(id)).key, query.after) }),
    liveOutput: async ({ id, query }) => coordinator.liveOutput.read((await getMission(id)).key, query.cursor),
    checkOutput: async ({ id, query }) => readCheckOutput(coordinator, await getMission(id), query.check),
    async diff({ id }) {
      const mission = await getMission(id);
      const earlierDiffList = await readEarlierDiffs(queries, mission, MAX_EARLIER_DIFFS);
      return {
        diff: await readMissionDiff(queries, mission),
        files: mission.booking?.files ?? [],
        earlier: earlierDiffList,
      };
    },
    file: async ({ id, query }) => readDeliveredFile(queries, await getMission(id), query.path),
    async blocks({ id }) {
      const events = await queries.listMissionEvents((await getMission(id)).key);
      return { blocks: events.flatMap(({ body }) => ('block' in body && body.block ? [body.block] : [])) };
    },

    async rootCause({ id }) {
      const mission = await getMission(id);
      assertExplainable(mission);
      const fillView = toMissionView(context, mission);
      const constitution = mission.accept ? await queries.getBlobText(mission.accept.harness.constitution) : '';
      const analyst = mission.deepReport ? await getMission(mission.deepReport) : null;
      const answer = analyst?.ending?.kind === 'completion' ? analyst.ending.summary : null;
      return {
        fill: fillView,
        objections: listObjections(mission).map(toVerdictView),
        harness: fillView.harness,
        implicated: analyzeRootCause(mission, listClauseLetters(constitution)),
        deep: analyst && { key: analyst.key, status: getMissionStatus(analyst), answer },
      };
    },
    async deepReport({ request, id, body }) {
      const analyst = await requestDeepReport(coordinator, request, id);
      await recordNote(coordinator, request, { action: 'deep-report', key: id }, body.note);
      return buildOfferResponse(analyst);
    },

    async replay({ request, id, body: { ifDecisionTag, ...changes }, query: { reuse } }) {
      const options = { changes, reuse, ifDecisionTag };
      const replayKey = await withValidatedReplay(coordinator, request, id, options, (input) =>
        context.sendCommand({ action: 'replay', subject: id, request, input }),
      );
      return buildOfferResponse(replayKey, changes.hiddenCriteria);
    },
    async abandon({ request, id, body, signal }) {
      const input = await validateAbandon(coordinator, request, id, body.reason);
      await context.sendCommand({ action: 'abandon', subject: id, request, input });
      return toMissionView(
        context,
        await waitForMission(id, ({ booking }) => booking !== null, WITHDRAWAL_WAIT_MS, signal),
      );
    },
    async rule({ request, id, body }) {
      const input = await validateRuling(coordinator, id, body);
      await context.sendCommand({ action: 'ruling', subject: id, request, input });
      await context.waitForRoomsConsumer();
      return getMissionView(id);
    },
    async judge({ request, id, body }) {
      await recordJudgeVerdict(coordinator, request, id, body);
      await context.waitForRoomsConsumer();
      return getMissionView(id);
    },
    async release({ request, id, body }) {
      await releaseMission(coordinator, request, id);
      await recordNote(coordinator, request, { action: 'release', key: id }, body.note);
      return getMissionView(id);
    },
    async reviewAgain({ request, id, body }) {
      await requestReviewAgain(coordinator, request, id);
      await recordNote(coordinator, request, { action: 'review-again', key: id }, body.note);
      return getMissionView(id);
    },
    async merge({ request, id, body }) {
      const result = await mergeMission(coordinator, context.scheduler, request, id, body.unreviewed);
      await recordNote(coordinator, request, { action: 'merge', key: id }, body.note);
      return result;
    },
    undo: ({ request, id }) => undoMission(coordinator, context.scheduler, request, id),
  } satisfies Partial<RouteHandlers>;
}
