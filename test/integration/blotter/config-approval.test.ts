import { expect, test } from 'vitest';
import { rebuildRoot, verifyRoot } from '../../../src/service/maintenance/maintenance.ts';
import { PROVIDERS, setUpDatabases } from '../../helpers/servers/databases.ts';

const databases = setUpDatabases();

test.each(PROVIDERS)('an approval of xmesh.toml passes the audit and outlives a rebuild on %s', async (provider) => {
  const approval = { root: '/project', hash: null, settings: { checks: ['CHECK: run make'], revisions: 2 }, by: 'ann' };
  const { blotter, env, close } = await databases.createCoordinator(provider);
  await blotter.commit((transaction) => transaction.append(null, { kind: 'config-approval', ...approval }));
  await close();
  await rebuildRoot(env);
  expect((await verifyRoot(env)).faults).toEqual([]);
  const reopened = await databases.openCoordinator(env.XMESH_TEAM_ROOT, { url: env.XMESH_DATABASE_URL });
  expect(reopened.blotter.activeState.registry.configApprovals.get('/project')).toMatchObject(approval);
});
