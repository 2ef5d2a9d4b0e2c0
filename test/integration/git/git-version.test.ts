import fs from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test, vi } from 'vitest';
import { checkGitVersion } from '../../../src/git/git-version.ts';
import { createWorkspaceFixture } from '../../helpers/workspace-fixture.ts';

afterEach(() => vi.unstubAllEnvs());

test.each([
  ['echo git version 2.9.5', '2.9.5', expect.stringContaining('2.38')],
  ['echo "git version 2.38.0 (Apple Git-1)"', '2.38.0', null],
  ['exit 1', 'not installed', expect.stringContaining('2.38')],
])('a git that runs `%s` has the version %s', async (script, version, remedy) => {
  const { workspace } = createWorkspaceFixture();
  fs.writeFileSync(join(workspace, 'git'), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  vi.stubEnv('PATH', workspace);
  expect(await checkGitVersion()).toEqual({ version, remedy });
});
