import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { projectRoot as packageRoot } from '../../scripts/build-support.mjs';
import { createMissionBlock } from '../../src/mesh/blocks/mission-blocks.ts';
import { openMesh } from '../../src/mesh/mesh.ts';

export const LABELLED_ROOM_DATA = JSON.parse(readFileSync(join(packageRoot, 'test/fixtures/rooms.json'), 'utf8'));

/** Opens a mesh in a temporary participants directory, creates `rooms` in it, and captures its log entries. */
export function createMeshFixture(rooms = []) {
  const participants = mkdtempSync(join(tmpdir(), 'xmesh-mesh-'));
  const logEntries = [];
  const recordLogEntry = (fields, message) => logEntries.push({ ...fields, message });
  const openMeshWithRooms = () => {
    const mesh = openMesh({ participants, log: { info: recordLogEntry, warn: recordLogEntry, error: recordLogEntry } });
    for (const room of rooms) mesh.rooms.open(room);
    return mesh;
  };
  const fixture = {
    participants,
    logEntries,
    mesh: openMeshWithRooms(),
    restart(onStopped = () => {}) {
      fixture.mesh.close();
      onStopped();
      fixture.mesh = openMeshWithRooms();
    },
    buildBlock: (fields = {}, author = 'doer') =>
      createMissionBlock(fixture.mesh.getNode(author).identity, {
        step: 'completion',
        mission: 'mission-000001',
        room: 'default',
        at: Date.now(),
        parents: [],
        focus: 'write the migration plan',
        ...fields,
      }),
    addLesson(room, mission, intent, text, consequence = 'matched') {
      const source = fixture.buildBlock({ mission, room, focus: intent });
      fixture.mesh.rooms.recordLesson(room, { mission, consequence, intent, text, source });
      return source;
    },
    routeOffer: (intent, criteria = '') => fixture.mesh.rooms.routeOffer({ intent, criteria }),
    remove() {
      fixture.mesh.close();
      rmSync(participants, { recursive: true });
    },
  };
  return fixture;
}

/** Places each labelled offer in a room, and counts the correct, wrong and missed placements. */
export function scorePlacement(fixture, offers) {
  const score = { offers: offers.length, right: 0, wrongRoom: 0, missedRoom: 0 };
  for (const offer of offers) {
    const { room } = fixture.routeOffer(offer.intent, offer.criteria);
    if (room === offer.room) score.right += 1;
    else score[room ? 'wrongRoom' : 'missedRoom'] += 1;
  }
  return score;
}
