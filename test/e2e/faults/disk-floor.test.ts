import { execFileSync, spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { touchFile, waitForFile } from '../../helpers/files.ts';
import { buildWaitForFileScript } from '../../helpers/service/contract-checked-xmesh.ts';
import { buildScriptedOffer, PASSING_DOER_SCRIPT, startXmesh, waitUntil } from '../../helpers/service/xmesh.ts';

test('below the floor, a running mission finishes and a new one waits until there is free space', async ({ skip }) => {
  const root = mkdtempSync(join(tmpdir(), 'xmesh-floor-'));
  const mountPoint = join(root, 'missions');
  mkdirSync(mountPoint);
  const isMounted = spawnSync('mount', ['-t', 'tmpfs', '-o', 'size=16m', 'tmpfs', mountPoint]).status === 0;
  let xmesh;
  onTestFinished(async () => {
    await xmesh?.remove();
    if (isMounted) execFileSync('umount', ['--lazy', mountPoint]);
    rmSync(root, { recursive: true });
  });
  skip(!isMounted && !(process.env.CI === 'true' && process.getuid() === 0), 'this user may not mount a tmpfs');
  xmesh = await startXmesh({ XMESH_TEAM_ROOT: root, XMESH_MIN_FREE_MB: '8' });
  const markerDirectory = xmesh.createWorkspace();
  const doer = `touch ${markerDirectory}/started; ${buildWaitForFileScript(`${markerDirectory}/release`)}; ${PASSING_DOER_SCRIPT}`;
  const running = await xmesh.createOffer(buildScriptedOffer({ doer }));
  await waitForFile(join(markerDirectory, 'started'));

  const fillerFile = join(mountPoint, 'filler');
  writeFileSync(fillerFile, Buffer.alloc(10 * 1024 * 1024));
  await waitUntil(async () => (await xmesh.get('/api/desk')).hosts[0].lowDisk);
  const { key } = await xmesh.createOffer(buildScriptedOffer());
  const { running: section } = await xmesh.get('/api/report?limit=1');
  expect(section).toMatchObject({
    total: 2,
    missions: [{ key, detail: expect.stringContaining('8 MiB of free disk') }],
  });
  touchFile(join(markerDirectory, 'release'));
  expect((await xmesh.waitForReview(running.key)).provisional.outcome).toBe('matched');
  expect((await xmesh.getMission(key)).status).toBe('offered');
  expect((await xmesh.runCli(['status'])).stdout).toContain('starts no mission until it has 8 MiB of free disk space');

  rmSync(fillerFile);
  expect((await xmesh.waitForReview(key)).provisional.outcome).toBe('matched');
});
