import { createNewestRange } from '../../src/blotter/read/queries.ts';
import { getCardId } from '../../src/commands/missions/approval-card.ts';
import { parseDurationMs } from '../../src/common/text/duration.ts';
import { truncateToFirstLine } from '../../src/common/text/truncate.ts';
import { formatLanding, formatMissionStatus } from '../../src/contract/mission-status.ts';
import type { ReportSection } from '../../src/contract/report-schemas.ts';
import type { MissionListName } from '../../src/domain/events/projection.ts';
import { getLanding } from '../../src/domain/landing/landing-state.ts';
import type { Mission } from '../../src/domain/mission/mission.ts';
import { matchBooking } from '../../src/domain/settlement/matching.ts';
import { getBreakReason } from '../../src/domain/settlement/preconditions.ts';
import { getAttentionStart, toAttentionItem } from '../attention.ts';
import type { ApiContext, RouteHandlers } from '../context.ts';
import { toMissionView } from '../views.ts';

type MissionList = { missions: Mission[]; total: number };
type MissionDescriber = (mission: Mission) => [detail: string | null | undefined, command: string];

const toSection = ({ missions, total }: MissionList, describeMission: MissionDescriber): ReportSection => ({
  total,
  missions: missions.map((mission) => {
    const { key, offer } = mission;
    const [detail, command] = describeMission(mission);
    return {
      key,
      intent: truncateToFirstLine(offer.intent),
      workspace: offer.workspace,
      detail: detail ?? '',
      command,
    };
  }),
});

function describeLanding(mission: Mission): string | null {
  const landing = getLanding(mission);
  return landing && formatLanding(landing);
}

const describeAttention: MissionDescriber = (mission) => {
  const { kind, reason } = toAttentionItem(mission);
  const isReviewable = kind === 'unreviewed' && !mission.settlement;
  const subcommand = kind === 'landing-failed' ? 'replay' : isReviewable ? 'review' : 'status';
  return [`${kind}: ${reason}`, `xmesh ${subcommand} ${mission.key}`];
};

export function createReportHandlers(context: ApiContext) {
  const { queries, activeState } = context.coordinator.blotter;

  async function readList(list: MissionListName, limit: number): Promise<MissionList> {
    const missions = await queries.listMissionsInList(list, createNewestRange(limit));
    return { missions, total: await queries.countMissionsInList(list) };
  }

  async function readRunning(limit: number): Promise<MissionList> {
    const queued = await readList('landing', limit);
    const missions = [...activeState.active.values(), ...queued.missions].sort((left, right) => right.seq - left.seq);
    return { missions: missions.slice(0, limit), total: activeState.active.size + queued.total };
  }

  async function readNeedsPerson(limit: number) {
    const since = getAttentionStart();
    const provisionalBreaks = {
      missions: await queries.listProvisionalBreaks(limit),
      total: await queries.countProvisionalBreaks(),
    };
    const attention = {
      missions: await queries.listMissionsNeedingAttention(since, limit),
      total: await queries.countMissionsInList('attention', since),
    };
    return {
      breaks: toSection(await readList('queue', limit), (mission) => [
        getBreakReason(mission),
        `xmesh rca ${mission.key}`,
      ]),
      provisionalBreaks: toSection(provisionalBreaks, (mission) => [
        matchBooking(mission)?.reason,
        `xmesh rca ${mission.key}`,
      ]),
      attention: toSection(attention, describeAttention),
      cards: toSection(await readList('card', limit), (mission) => [
        `asks for ${mission.booking?.capability}`,
        `xmesh approve ${getCardId(mission)}`,
      ]),
    };
  }

  return {
    async report({ query: { since: period, limit } }) {
      const since = new Date(Math.max(0, Date.now() - (parseDurationMs(period) ?? 0))).toISOString();
      const applied = {
        missions: await queries.listAppliedMissions(since, limit),
        total: await queries.countMissionsInList('applied', since),
      };
      return {
        since,
        ready: toSection(await readList('ready', limit), (mission) => [
          describeLanding(mission),
          `xmesh land ${mission.key}`,
        ]),
        landed: toSection(applied, (mission) => [describeLanding(mission) ?? 'merged', `xmesh diff ${mission.key}`]),
        needsPerson: await readNeedsPerson(limit),
        running: toSection(await readRunning(limit), (mission) =>
          getLanding(mission)?.state === 'queued'
            ? ['queued to land', `xmesh status ${mission.key}`]
            : [formatMissionStatus(toMissionView(context, mission)), `xmesh status ${mission.key} --wait`],
        ),
        cost: await queries.sumDispatchCosts(since),
      };
    },
  } satisfies Partial<RouteHandlers>;
}
