import { expect, onTestFinished, test } from 'vitest';
import { startXmesh } from '../../helpers/service/xmesh.ts';
import { RESTORE_TIMEOUT_MS, restoreFixture } from './fixtures.ts';

test(
  'books the open mission whose protect glob made format 1 hang',
  async () => {
    const { teamRoot, manifest, release } = await restoreFixture(1, 'exponential-glob');
    onTestFinished(release);
    const xmesh = await startXmesh({ XMESH_TEAM_ROOT: teamRoot });
    onTestFinished(async () => {
      // A blocked event loop never handles SIGTERM.
      const killTimer = setTimeout(() => xmesh.stop('SIGKILL'), 30_000);
      await xmesh.stop();
      clearTimeout(killTimer);
      xmesh.home.remove();
    });
    expect(await xmesh.waitForReview(manifest.missions.exponentialGlob.key)).toMatchObject({
      status: 'delivered',
      changed: expect.arrayContaining([manifest.fileName]),
    });
  },
  RESTORE_TIMEOUT_MS,
);
