import { readdirSync, readFileSync } from 'node:fs';
import { createMeshFixture, scorePlacement } from './mesh-fixture.ts';

const fixtures = new URL('../fixtures/', import.meta.url);

export const readLabelledSet = (path) => JSON.parse(readFileSync(new URL(path, fixtures), 'utf8'));

export const tuningSets = [
  'rooms.json',
  ...readdirSync(new URL('rooms-tuning/', fixtures)).map((name) => `rooms-tuning/${name}`),
].map(readLabelledSet);

/** Places each set's offers among that set's rooms, and sums the scores. */
export function scoreSets(sets, isIncluded = (_offer) => true) {
  const total = { offers: 0, right: 0, wrongRoom: 0, missedRoom: 0 };
  for (const { rooms, offers } of sets) {
    const fixture = createMeshFixture(rooms);
    for (const [name, count] of Object.entries(scorePlacement(fixture, offers.filter(isIncluded))))
      total[name] += count;
    fixture.remove();
  }
  return total;
}
