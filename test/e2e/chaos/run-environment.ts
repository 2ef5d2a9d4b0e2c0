import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buildAuditedMindSettings } from '../../helpers/agents/audit-log.ts';

/** Creates the shared workspaces under `directory`, and returns them with the settings common to every host. */
export function createRunEnvironment(directory) {
  const sharedWorkspaces = { directory: join(directory, 'work/plain'), repository: join(directory, 'work/repository') };
  for (const workspace of Object.values(sharedWorkspaces)) mkdirSync(workspace, { recursive: true });
  writeFileSync(join(sharedWorkspaces.repository, 'README'), 'A repository for scripted missions.\n');
  const commitScript =
    'git init -q && git add . && git -c user.name=chaos -c user.email=chaos@example.com commit -qm Start';
  execFileSync('sh', ['-c', commitScript], {
    cwd: sharedWorkspaces.repository,
    env: { PATH: process.env.PATH, HOME: directory },
  });
  const auditDirectory = join(directory, 'witness');
  const settings = {
    ...buildAuditedMindSettings(auditDirectory),
    XMESH_CRITIC_SETTLE_MS: '3000',
    XMESH_BUDGET_WINDOW_MS: '3000',
    XMESH_LEASE_MS: '6000',
  };
  return { sharedWorkspaces, auditDirectory, workspaceRoot: join(directory, 'work'), settings };
}
