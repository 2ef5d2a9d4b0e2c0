import { createNewestRange } from '../../blotter/read/queries.ts';
import type { BlotterEvent, EventBody } from '../../domain/events/events.ts';
import { isDelivery, type Mission } from '../../domain/mission/mission.ts';
import { listObjections } from '../../domain/settlement/root-cause.ts';
import type { CoordinatorContext } from '../context.ts';

const LINES_PER_READ = 200;

export const LESSON_EVENT_KINDS: EventBody['kind'][] = ['page', 'ruling', 'verdict'];

/** The lesson that the mission's room should store, or null. Only a settled outcome produces a lesson. */
function deriveLesson(mission: Mission) {
  const { ruling, settlement, ending, queued } = mission;
  const summary = ending?.kind === 'completion' ? ending.summary : '';
  if (!settlement || queued === 'late') return null;
  if (!ruling) return settlement.outcome === 'matched' ? { consequence: 'matched' as const, text: summary } : null;
  if (ruling.verdict === 'validated') return { consequence: 'validated' as const, text: ruling.note ?? summary };
  const objections = listObjections(mission).map(({ reason }) => reason);
  if (settlement.outcome === 'matched' && objections.length === 0) return null;
  const reasons = objections.length > 0 ? objections : [settlement.reason];
  return { consequence: 'upheld' as const, text: [...reasons, ruling.note].filter(Boolean).join('\n') };
}

async function updateRoomLesson({ blotter, mesh }: CoordinatorContext, key: string): Promise<void> {
  const mission = await blotter.queries.findMission(key);
  const room = mission?.offer.room;
  if (!mission || !room || !isDelivery(mission)) return;
  const lesson = deriveLesson(mission);
  if (!lesson) return mesh.rooms.retractLesson(room, key);
  const blocks = (await blotter.queries.listMissionEvents(key)).flatMap(({ body }) =>
    body.kind === (mission.ruling ? 'ruling' : 'booking') && body.block ? [body.block] : [],
  );
  const source = blocks.at(-1);
  if (source) mesh.rooms.recordLesson(room, { ...lesson, mission: key, intent: mission.offer.intent, source });
}

/** Updates the standing rooms' lessons after a page, a ruling or a late verdict. Idempotent. */
export async function updateLessonsFromEvent(
  coordinator: CoordinatorContext,
  { seq, mission, body }: BlotterEvent,
): Promise<void> {
  if (coordinator.blotter.activeState.registry.rooms.size === 0) return;
  if (mission) {
    const isTimelyVerdict = body.kind === 'verdict' && !body.late;
    if (!isTimelyVerdict) await updateRoomLesson(coordinator, mission);
    return;
  }
  let slice = createNewestRange(LINES_PER_READ);
  while (true) {
    const lines = await coordinator.blotter.queries.listPageLines(seq, slice, 'matched in a standing room');
    for (const { key } of lines) await updateRoomLesson(coordinator, key);
    const lastLine = lines.at(-1);
    if (!lastLine) return;
    slice = { ...slice, before: lastLine.seq };
  }
}
