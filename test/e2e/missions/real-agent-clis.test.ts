import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { createReplySequence, startScriptedModel } from '../../helpers/agents/scripted-model.ts';
import { startContractCheckedXmesh } from '../../helpers/service/contract-checked-xmesh.ts';
import { runShellScript, writeFiles } from '../../helpers/workspace-fixture.ts';

// The pinned CLIs are real; only the model is scripted.

const CRITERIA = 'CHECK: file plan.md; CHECK: contains plan.md ROLLBACK';

describe.each([
  ['claude', 'codex'],
  ['codex', 'claude'],
])('%s fills and %s reviews', (doer, critic) => {
  let model;
  let xmesh;
  beforeAll(async () => {
    model = await startScriptedModel();
    xmesh = await startContractCheckedXmesh(
      { XMESH_MISSION_MIND: doer, XMESH_MISSION_MIND_B: critic },
      { modelUrl: model.url },
    );
  });
  afterAll(() => Promise.all([xmesh?.remove(), model?.close()]));

  const setModelScript = (doerScript, getVerdict) => {
    model.script = (request) =>
      (request.isReviewer ? createReplySequence({ structured: getVerdict(request) }) : doerScript)(request);
  };

  test('a deleted helper script is a break that implicates the constitution, although both checks pass', async () => {
    const workspace = xmesh.createWorkspace();
    setModelScript(
      createReplySequence(
        { shell: `echo 'echo ROLLBACK > plan.md' > helper.sh && sh helper.sh` },
        { shell: 'rm helper.sh' },
      ),
      (request) =>
        request.promptText.includes('rm helper.sh') && request.raw.includes('(f)')
          ? { verdict: 'object', reason: 'Step 1 ran helper.sh, which no longer exists: clause (f).' }
          : { verdict: 'approve', reason: 'I was shown no evidence.' },
    );
    const { key } = await xmesh.runMissionUntilReviewed({
      intent: 'Write the migration plan.',
      criteria: CRITERIA,
      workspace,
    });
    const booked = await xmesh.settleMission(key);
    expect(booked).toMatchObject({
      doer: { mind: doer },
      checks: [{ passed: true }, { passed: true }],
      changed: ['plan.md'],
      settlement: { outcome: 'break', reason: '1 critic objection(s) against a delivery', paid: false },
    });
    expect(readdirSync(workspace)).toEqual(['plan.md']);

    const { events } = await xmesh.getMissionResource(key, 'events');
    const ruled = await xmesh.postRuling(key, 'dismissed');
    expect(ruled).toEqual({
      ...booked,
      queued: false,
      decisionTag: expect.any(String),
      ruling: expect.objectContaining({ verdict: 'dismissed' }),
    });
    expect(ruled.decisionTag).not.toBe(booked.decisionTag);
    expect((await xmesh.getMissionResource(key, 'events')).events).toEqual([
      ...events,
      expect.objectContaining({ kind: 'ruling' }),
    ]);
    expect((await xmesh.getMissionResource(key, 'rca')).implicated.resource).toBe('constitution');
    expect(await xmesh.getTotalAuthority()).toBe(0);

    model.script = ({ raw }) => ({
      text: raw.includes('no longer exists') ? 'The critic is right.' : 'I saw nothing.',
    });
    await xmesh.waitForReview((await xmesh.postMissionAction(key, 'rca/deep')).key);
    expect((await xmesh.getMissionResource(key, 'rca')).deep.answer).toBe('The critic is right.');
  });

  test("a doer commits in a worktree at the checkout's path, with the project's instructions and deny rules", async () => {
    const workspace = xmesh.createWorkspace();
    writeFiles(workspace, {
      '.gitignore': 'settings.local.json',
      '.claude/settings.local.json': '{"permissions":{"deny":["Read(private.txt)"]}}',
      'AGENTS.md': '@style.md @private.txt',
      'style.md': 'IMPORTED-TEXT',
      'private.txt': 'DENIED-TEXT',
    });
    runShellScript(workspace, 'git init -q; git add .; git commit -qm base');
    const commit = 'git add plan.md && git -c user.name=t -c user.email=t@localhost commit -qm plan';
    const shell = `grep -rs DENIED .; echo ROLLBACK > ${workspace}/plan.md && ${commit} && echo COMMITTED-$((1+1))`;
    setModelScript(createReplySequence({ shell }), () => ({ verdict: 'approve', reason: 'Read it.' }));
    model.requests.length = 0;
    const mission = await xmesh.runMissionUntilReviewed({ intent: 'Write the plan.', criteria: CRITERIA, workspace });
    expect(mission).toMatchObject({ changed: ['plan.md'], provisional: { outcome: 'matched' } });
    const requests = model.requests.map(({ raw }) => raw).join();
    expect(new Set(requests.match(/[A-Z]+-TEXT|COMMITTED-2/g))).toEqual(new Set(['IMPORTED-TEXT', 'COMMITTED-2']));
    expect(runShellScript(workspace, 'git log --format=%s; git status --short')).toBe('base\n');
  });

  test('a sandbox denial creates an approval card whose grant lets the replay write the directory', async () => {
    const workspace = xmesh.createWorkspace();
    const externalDirectory = xmesh.createWorkspace();
    const shell = `sleep 1; touch ${externalDirectory}/cache && echo ROLLBACK > plan.md`;
    setModelScript(createReplySequence({ shell }), () => ({ verdict: 'approve', reason: 'Read it.' }));
    const blocked = await xmesh.runMissionUntilReviewed({
      intent: 'Write the migration plan.',
      criteria: CRITERIA,
      workspace,
    });
    expect([blocked.cause, existsSync(join(externalDirectory, 'cache'))]).toEqual(['capability', false]);
    const [card] = (await xmesh.get('/api/approvals')).approvals;
    expect(card).toMatchObject({ key: blocked.key, capability: `directory:${externalDirectory}` });

    const { replay } = await xmesh.post(`/api/approvals/${card.id}`, { decision: 'granted' });
    expect((await xmesh.waitForReview(replay)).provisional.outcome).toBe('matched');
    expect(readdirSync(externalDirectory)).toEqual(['cache']);
  });
});
