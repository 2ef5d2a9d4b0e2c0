import { spawnSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';

const TIMEOUT_MS = 180_000;

const createTemporaryDirectory = () => mkdtempSync(join(tmpdir(), 'xmesh-migration-'));
const runMigrationScript = (directory, argument) =>
  spawnSync(process.execPath, ['scripts/migration.mjs', '--directory', directory, argument], { encoding: 'utf8' });
const writeModel = (directory, fields) =>
  writeFileSync(join(directory, 'models.prisma'), `model Note {\n id Int @id\n ${fields}\n}`);

let templateDirectory;
beforeAll(() => {
  templateDirectory = createTemporaryDirectory();
  writeModel(templateDirectory, 'text String');
  expect(runMigrationScript(templateDirectory, 'notes').status).toBe(0);
}, TIMEOUT_MS);
afterAll(() => rmSync(templateDirectory, { recursive: true }));

function copyTemplate() {
  const directory = createTemporaryDirectory();
  onTestFinished(() => rmSync(directory, { recursive: true }));
  cpSync(templateDirectory, directory, { recursive: true });
  return directory;
}

test('--check passes on a generated migration', { timeout: TIMEOUT_MS }, () => {
  expect(runMigrationScript(copyTemplate(), '--check').status).toBe(0);
});

test('--check fails when the PostgreSQL migration differs from the model', { timeout: TIMEOUT_MS }, () => {
  const directory = copyTemplate();
  const migrationPath = join(directory, 'migrations/postgresql/0001_notes/migration.sql');
  writeFileSync(migrationPath, readFileSync(migrationPath, 'utf8').replace('TEXT NOT NULL', 'TEXT'));
  expect(runMigrationScript(directory, '--check')).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/postgresql.*SET NOT NULL/s),
  });
});

test('--check fails when the SQLite migration lacks a field of the model', { timeout: TIMEOUT_MS }, () => {
  const directory = copyTemplate();
  writeModel(directory, 'text String\n author String?');
  expect(runMigrationScript(directory, '--check')).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/sqlite.*"author"/s),
  });
});
