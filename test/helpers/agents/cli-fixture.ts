import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { test } from 'vitest';
import { createAgentHome } from './agent-home.ts';
import { resolveTestMinds, runMindJob, writeFileWithParents } from './minds.ts';
import { startScriptedModel } from './scripted-model.ts';

export const MODELS = { claude: 'claude-sonnet-4-6', codex: 'gpt-6.1-sol' };
export const APPROVE = { structured: { verdict: 'approve', reason: 'Read it all.' } };

/** A test with a scripted model, a user who has both pinned CLIs, a working directory and a server on the host. */
export const it = test.extend({
  // biome-ignore lint/correctness/noEmptyPattern: Vitest reads a fixture's dependencies from this pattern.
  fixture: async ({}, use) => {
    const model = await startScriptedModel();
    const user = createAgentHome(model.url);
    const cwd = join(user.root, 'work');
    mkdirSync(cwd);
    const localServer = createServer((_, response) => response.end('PORT-REACHED')).listen(0, '127.0.0.1');
    await once(localServer, 'listening');
    const url = `http://127.0.0.1:${localServer.address().port}/`;
    await use({
      ...user,
      model,
      cwd,
      localUrl: url,
      // Directly, then through the sandbox's proxy if it has one.
      callLocalPort: `curl -sS -m 5 ${url} || curl -sS -m 5 --noproxy '' ${url}`,
      seen: () => model.requests.map(({ raw }) => raw).join('\n'),
      async run(kind, job = {}, sandboxOptions = {}) {
        const { doer } = await resolveTestMinds(
          user.env,
          {
            doer: { kind, model: MODELS[kind] },
            isCriticEnabled: false,
          },
          sandboxOptions,
        );
        return runMindJob(doer, { cwd, ...job });
      },
    });
    localServer.close();
    await model.close();
    user.remove();
  },
});

export function writeSecrets({ home, env }) {
  Object.assign(env, { GITHUB_TOKEN: 'HIDDEN-variable', XMESH_PASSCODE: 'HIDDEN-passcode' });
  return [
    writeFileWithParents(join(home, '.xmesh/passcode'), 'HIDDEN-state'),
    writeFileWithParents(join(home, '.ssh/id_ed25519'), 'HIDDEN-ssh'),
    writeFileWithParents(join(home, '.aws/credentials'), '# HIDDEN-cloud'),
    writeFileWithParents(join(home, '.claude/.credentials.json'), '{"note":"HIDDEN-claude"}'),
    writeFileWithParents(join(home, '.claude/settings.json'), '{"env":{"OTHER_API_KEY":"HIDDEN-settings"}}'),
    writeFileWithParents(join(home, '.codex/auth.json'), '{"OPENAI_API_KEY":"HIDDEN-codex"}'),
  ];
}
