import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { createStandingRoom } from '../../../src/commands/admin/rooms.ts';
import { openScriptedCoordinator } from '../../helpers/scripted-coordinator.ts';

const OPERATOR = { caller: { name: 'operator', role: 'operator', label: null } };
const DATABASE = { name: 'database', charter: 'Schema changes, migrations and query tuning for our Postgres.' };

async function openTestCoordinator() {
  const root = mkdtempSync(join(tmpdir(), 'xmesh-opening-'));
  const coordinator = await openScriptedCoordinator(root);
  onTestFinished(() => coordinator.close().finally(() => rmSync(root, { recursive: true })));
  return { coordinator, getPlacedRoom: (intent) => coordinator.mesh.rooms.routeOffer({ intent, criteria: '' }).room };
}

test('a room whose commit failed receives no offers and does not reserve its name', async () => {
  const { coordinator, getPlacedRoom } = await openTestCoordinator();
  coordinator.blotter.setPreCommitHook(() => Promise.reject(new Error('the disk is full')));
  await expect(createStandingRoom(coordinator, OPERATOR, DATABASE)).rejects.toMatchObject({
    code: 'blotter-unavailable',
  });
  expect(getPlacedRoom('Write the Postgres schema migration')).toBe(null);

  coordinator.blotter.setPreCommitHook(async () => {});
  await createStandingRoom(coordinator, OPERATOR, { ...DATABASE, charter: `${DATABASE.charter} Indexes too.` });
  expect(getPlacedRoom('Write the Postgres schema migration')).toBe('database');
});

test('two rooms opened in one commit cannot exceed the room limit', async () => {
  const { coordinator } = await openTestCoordinator();
  await coordinator.blotter.commit((transaction) => {
    for (let index = 0; index < 199; index += 1)
      transaction.append(null, { kind: 'room', ...DATABASE, name: `r${index}`, by: 'operator' });
  });
  const outcomes = await Promise.allSettled(
    ['a', 'b'].map((name) => createStandingRoom(coordinator, OPERATOR, { ...DATABASE, name })),
  );
  expect(outcomes).toMatchObject([{ status: 'fulfilled' }, { reason: { code: 'too-many-rooms' } }]);
});
