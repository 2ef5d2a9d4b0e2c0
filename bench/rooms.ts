import { createMeshFixture, LABELLED_ROOM_DATA } from '../test/helpers/mesh-fixture.ts';
import { computeMedian, measureEachMs, measureMs, type ResultRow } from './measure.ts';

const ROOM_COUNT = 50;
const PASSES = 3;

// The labelled charters repeat, each copy for a product of its own, so that rooms overlap as much as real ones could.
const getProductName = (index: number): string => `product${index % ROOM_COUNT}`;
const getTemplateRoom = (index: number) =>
  LABELLED_ROOM_DATA.rooms[(index % ROOM_COUNT) % LABELLED_ROOM_DATA.rooms.length];
const rooms = Array.from({ length: ROOM_COUNT }, (_, index) => ({
  name: getProductName(index),
  charter: `${getProductName(index)}: ${getTemplateRoom(index).charter}`,
}));

function buildIntent(index: number): string {
  const offers = LABELLED_ROOM_DATA.offers.filter(({ room }) => room === getTemplateRoom(index).name);
  return `${getProductName(index)} module${index % 997}: ${offers[Math.floor(index / ROOM_COUNT) % offers.length].intent}`;
}

async function measurePlacement(lessonCount: number) {
  const fixture = createMeshFixture(rooms);
  try {
    for (let index = 0; index < lessonCount; index++)
      fixture.addLesson(getProductName(index), `mission-${index}`, buildIntent(index), `Lesson ${index}.`, 'upheld');
    fixture.restart();
    const firstMs = await measureMs(() => fixture.routeOffer(buildIntent(0)));
    const times = await measureEachMs(100 * PASSES, (index) => {
      // An offer that is placed in no room gets no lessons, so query its room directly: every sample must include lesson selection.
      const intent = buildIntent(index % 100);
      const placed = fixture.routeOffer(intent);
      const lessons = placed.room
        ? placed.lessons
        : fixture.mesh.rooms.findLessons(getProductName(index), { intent, criteria: '' });
      if (lessons.length === 0) throw new Error(`No lesson was chosen for: ${intent}`);
    });
    return { medianMs: computeMedian(times), firstMs };
  } finally {
    fixture.remove();
  }
}

export async function measureRooms(): Promise<ResultRow[]> {
  const smallResult = await measurePlacement(100);
  const largeResult = await measurePlacement(10_000);
  return [
    {
      measure: 'place an offer and choose its lessons, p50: 10,000 lessons in 50 rooms against 100',
      ours: largeResult.medianMs,
      baseline: smallResult.medianMs,
      unit: 'ms',
      target: '≤ 2×, or 20 ms',
      met: largeResult.medianMs <= 2 * smallResult.medianMs || largeResult.medianMs < 20,
    },
    {
      measure: 'the first offer after a start, which loads the rooms: 10,000 lessons against 100',
      ours: largeResult.firstMs,
      baseline: smallResult.firstMs,
      unit: 'ms',
      target: '≤ 1 s',
      met: largeResult.firstMs < 1000,
    },
  ];
}
