import { spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  existsSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, onTestFinished, test } from 'vitest';
import { createRedactor } from '../../../src/common/redaction.ts';
import { locateRoot } from '../../../src/config/root-paths.ts';
import { lockTeamRoot } from '../../../src/config/team-root.ts';

let root;
let env;
beforeEach(() => {
  root = realpathSync(mkdtempSync(join(tmpdir(), 'xmesh-root-')));
  env = { XMESH_TEAM_ROOT: root };
});
afterEach(() => rmSync(root, { recursive: true }));

test('without XMESH_TEAM_ROOT, state is in the home directory', () => {
  expect(locateRoot({ HOME: '/h' })).toMatchObject({
    state: '/h/.xmesh',
    participants: '/h/.sym',
    missions: '/h/.xmesh-missions',
  });
});

test('a leading ~ in XMESH_TEAM_ROOT is expanded', () => {
  expect(locateRoot({ HOME: '/h', XMESH_TEAM_ROOT: '~/team' }).files.passcode).toBe('/h/team/xmesh/passcode');
});

/** Creates or opens the root, and releases its lock. */
function initializeRoot(rootEnv, role = 'desk') {
  const teamRoot = lockTeamRoot(rootEnv, role);
  teamRoot.release();
  return teamRoot;
}

test('a root reopened through a symlink keeps its team id and passcodes', () => {
  const { team, passcodes } = initializeRoot(env);
  symlinkSync(root, join(root, 'link'));
  expect(initializeRoot({ XMESH_TEAM_ROOT: join(root, 'link') })).toMatchObject({
    state: join(root, 'xmesh'),
    team,
    passcodes,
  });
});

test('the team id is 12 hexadecimal digits', () => {
  expect(initializeRoot(env).team).toMatch(/^[0-9a-f]{12}$/);
});

test('the agent and operator passcodes differ', () => {
  const { passcodes } = initializeRoot(env);
  expect(passcodes.agent).not.toBe(passcodes.operator);
});

test('a passcode is redacted without being a known secret', () => {
  expect(createRedactor([])(initializeRoot(env).passcodes.operator)).toBe('[masked]');
});

test('the service URL is written to the url file', () => {
  const teamRoot = initializeRoot(env);
  teamRoot.writeUrlFile('http://127.0.0.1:1');
  expect(readFileSync(teamRoot.files.url, 'utf8')).toBe('http://127.0.0.1:1\n');
});

test('the state directory and passcodes are accessible only to their owner', () => {
  const { state, files } = initializeRoot(env);
  const modes = [state, files.passcode, files.agentPasscode].map((path) => statSync(path).mode & 0o777);
  expect(modes).toEqual([0o700, 0o600, 0o600]);
});

test('the root is locked until the process that holds it is killed', async () => {
  const holderScript = `import { lockTeamRoot } from './src/config/team-root.ts';
    lockTeamRoot(process.env, 'desk'); gc(); console.log('held'); setInterval(gc, 50);`;
  const holder = spawn(process.execPath, ['--expose-gc', '--import=tsx', '--input-type=module', '-e', holderScript], {
    env,
  });
  onTestFinished(() => {
    holder.kill('SIGKILL');
  });
  await once(holder.stdout, 'data');
  expect(() => lockTeamRoot(env, 'desk')).toThrow(/already running/);
  holder.kill('SIGKILL');
  await once(holder, 'exit');
  lockTeamRoot(env, 'desk').release();
});

test("a worker's root has no passcode", () => {
  const { passcodes, files } = initializeRoot(env, 'worker');
  expect([passcodes, existsSync(files.passcode)]).toEqual([null, false]);
});

test("a coordinator rejects a worker's root", () => {
  initializeRoot(env, 'worker');
  expect(() => lockTeamRoot(env, 'desk')).toThrow(/a worker's root/);
});

test("a worker rejects a coordinator's root", () => {
  initializeRoot(env);
  expect(() => lockTeamRoot(env, 'worker')).toThrow(/operator's passcode/);
});

test('the error for a root that cannot be created contains its path', () => {
  writeFileSync(join(root, 'file'), '');
  expect(() => lockTeamRoot({ XMESH_TEAM_ROOT: join(root, 'file') }, 'desk')).toThrow(/Cannot store state in .*file/);
});
