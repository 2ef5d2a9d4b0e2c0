import { getMissionOrThrow } from '../../src/commands/context.ts';
import { loadMissionList } from '../../src/commands/landing/landing-target.ts';
import { requestLanding } from '../../src/commands/landing/request-landing.ts';
import { truncateToFirstLine } from '../../src/common/text/truncate.ts';
import { getLanding } from '../../src/domain/landing/landing-state.ts';
import type { Mission } from '../../src/domain/mission/mission.ts';
import type { ApiContext, RouteHandlers } from '../context.ts';

export function createLandingHandlers({
  coordinator,
  landingQueue,
}: ApiContext): Pick<RouteHandlers, 'land' | 'landings'> {
  const loadMissions = (keys: readonly string[]) =>
    Promise.all(keys.map((key) => getMissionOrThrow(coordinator.blotter.queries, key)));
  const buildResponse = (missions: readonly Mission[]) => ({
    missions: missions.map((mission) => {
      const { key, offer, replay } = mission;
      const landing = getLanding(mission);
      return {
        key,
        intent: truncateToFirstLine(offer.intent),
        workspace: offer.workspace,
        branch: mission.landing?.branch || (offer.targetBranch ?? null),
        landing,
        progress: landing?.state === 'queued' ? landingQueue.getProgress(mission) : null,
        replay,
      };
    }),
  });
  return {
    land: async ({ request, body }) =>
      buildResponse(await loadMissions(await requestLanding(coordinator, request.caller.name, body))),
    landings: async ({ query: { keys } }) =>
      buildResponse(await (keys ? loadMissions(keys) : loadMissionList(coordinator, 'landing'))),
  };
}
