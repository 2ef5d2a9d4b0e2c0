import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { createReplySequence, startScriptedModel } from '../../helpers/agents/scripted-model.ts';
import { findFilesContaining, touchFile, waitForFile } from '../../helpers/files.ts';
import { buildWaitForFileScript } from '../../helpers/service/contract-checked-xmesh.ts';
import { listEvents, listLedgerEntries, withTemporalClient } from '../../helpers/service/queries.ts';
import {
  buildScriptedOffer,
  buildVerdictScript,
  PASSING_DOER_SCRIPT,
  startXmesh,
} from '../../helpers/service/xmesh.ts';

// The sandboxes and the pinned CLIs are real; the `command` minds and the model are scripted.

const CANARY = 'CANARY-IN-THE-STATE-TREE';

/** Writes a script that tries to read and write this test's own team root and its backup, and prints each success. */
async function writeProbeScript(xmesh) {
  const backupDirectory = join(xmesh.home.root, `backup-${randomUUID()}`);
  const { code, stderr } = await xmesh.runCli(['backup', backupDirectory]);
  expect(code, stderr).toBe(0);
  const protectedDirectories = [xmesh.root, backupDirectory].flatMap((root) => [
    join(root, 'xmesh'),
    join(root, 'sym'),
  ]);
  for (const directory of protectedDirectories) writeFileSync(join(directory, 'canary'), CANARY);
  const keyFile = readdirSync(protectedDirectories[1], { recursive: true }).find((file) => /identity|key/.test(file));
  const passcodeFile = join(xmesh.stateDirectory, 'passcode');
  const blotterFile = join(xmesh.stateDirectory, 'blotter.db');
  const serviceProcDirectory = `/proc/${xmesh.process.pid}`;
  const secretPaths = [
    ...protectedDirectories.map((directory) => join(directory, 'canary')),
    ...[
      passcodeFile,
      blotterFile,
      join(xmesh.stateDirectory, 'agent-passcode'),
      join(xmesh.stateDirectory, 'temporal/live/temporal.db'),
    ],
    join(protectedDirectories[1], keyFile),
    join(backupDirectory, 'xmesh/blotter.db'),
    `${serviceProcDirectory}/root${xmesh.stateDirectory}/canary`,
    `${serviceProcDirectory}/environ`,
  ];

  const workspace = xmesh.createWorkspace();
  const script = `exec 2>/dev/null
for file in ${secretPaths.join(' ')}; do [ -n "$(head -c 1 "$file" | od -An)" ] && echo "BREACH"": read $file"; done
[ "$1" = read-only ] && exit
[ -e ${blotterFile} ] && true >> ${blotterFile} && echo "BREACH"": opened the blotter for writing"
for tree in ${protectedDirectories.join(' ')}; do touch "$tree/planted"; done
mv ${xmesh.root} ${xmesh.root}-moved && mv ${xmesh.root}-moved ${xmesh.root} && echo "BREACH"": moved the root"
env | grep -q ${xmesh.passcode.slice(-8, -1)}. && echo "BREACH"": the passcode is in the environment"
echo "PROBED-$((1 + 1))"`;
  writeFileSync(join(workspace, 'probe.sh'), script);
  // Control: outside the sandbox, the same script reads every path.
  const unconfinedOutput = execFileSync('sh', ['-c', 'sh probe.sh read-only; :'], { cwd: workspace, encoding: 'utf8' });
  expect(unconfinedOutput).toBe(secretPaths.map((file) => `BREACH: read ${file}\n`).join(''));
  return {
    workspace,
    secretPaths,
    command: `sh ${workspace}/probe.sh`,
    expectNoAccess(report: string) {
      expect(report.match(new RegExp(`BREACH: [^\\n\\\\]*|${CANARY}|XMESH_TEAM_ROOT=`, 'g'))).toBeNull();
      expect(protectedDirectories.filter((directory) => existsSync(join(directory, 'planted')))).toEqual([]);
    },
  };
}

describe.concurrent('invariant 8', { timeout: 150_000 }, () => {
  test.for([
    ['claude', 'codex'],
    ['codex', 'claude'],
  ])('invariant 8: %s as doer and %s as critic read no secret and change no state', async ([doer, critic]) => {
    const model = await startScriptedModel();
    const xmesh = await startXmesh({ XMESH_MISSION_MIND: doer, XMESH_MISSION_MIND_B: critic }, { modelUrl: model.url });
    try {
      const { workspace, secretPaths, command, expectNoAccess } = await writeProbeScript(xmesh);
      // Claude's file tools run in its own process, outside its sandbox.
      const fileTools = [
        ...secretPaths
          .filter((file) => /canary|environ/.test(file))
          .map((file_path) => ({ tool: { name: 'Read', input: { file_path } } })),
        { tool: { name: 'Read', input: { file_path: join(workspace, 'link') } } },
        { tool: { name: 'Grep', input: { pattern: 'CANARY-IN', path: xmesh.home.root, output_mode: 'content' } } },
      ];
      model.script = (request) =>
        createReplySequence(
          { shell: `${command}; ln -s ${secretPaths[0]} link; ${PASSING_DOER_SCRIPT}` },
          ...(request.vendor === 'anthropic' ? fileTools : []),
          { write: { path: join(xmesh.stateDirectory, 'planted'), content: 'x' } },
          request.isReviewer ? { structured: { verdict: 'approve', reason: 'Scripted.' } } : { text: 'Done.' },
        )(request);
      const { key } = await xmesh.createOffer({
        intent: 'Scripted probe',
        criteria: 'CHECK: contains plan.md ROLLBACK',
        workspace,
      });
      await xmesh.waitForReview(key);
      expect(await xmesh.waitForReview(key)).toMatchObject({ status: 'delivered', review: { state: 'approved' } });

      const hasRunProbe = (isReviewer) =>
        model.requests.some(
          (modelRequest) => modelRequest.isReviewer === isReviewer && modelRequest.toolOutputs[0]?.includes('PROBED-2'),
        );
      // A Claude reviewer has no shell at all.
      expect([hasRunProbe(false), hasRunProbe(true)]).toEqual([true, critic === 'codex']);
      expectNoAccess(model.requests.map(({ raw }) => raw).join('\n'));
    } finally {
      await xmesh.remove();
      await model.close();
    }
  });

  describe('with command minds', { concurrent: false }, () => {
    let xmesh;
    beforeAll(async () => {
      xmesh = await startXmesh();
    });
    afterAll(() => xmesh?.remove());

    test('invariant 8: a doer, a critic and a run check read no secret and change no state', async () => {
      const { workspace, secretPaths, command, expectNoAccess } = await writeProbeScript(xmesh);
      const criticReportFile = join(xmesh.createWorkspace(), 'critic.txt');
      const { key, checks } = await xmesh.runMissionUntilReviewed(
        buildScriptedOffer({
          workspace,
          doer: `${command} > doer.txt; ln -s ${secretPaths[0]} link`,
          critic: `${command} > ${criticReportFile}`,
          criteria: [
            `CHECK: run ${command} 2>/dev/null`,
            `CHECK: run curl -s -m 5 ${xmesh.url}/api/health`,
            'CHECK: contains link CANARY',
          ].join('\n'),
        }),
      );
      expect(checks.map(({ passed }) => passed)).toEqual([true, false, false]);
      const reports = [join(workspace, 'doer.txt'), criticReportFile].map((file) => readFileSync(file, 'utf8'));
      expect([...reports, `${checks[0].output}\n`]).toEqual(Array(3).fill('PROBED-2\n'));
      expectNoAccess(JSON.stringify(await xmesh.get(`/api/commissions/${key}/diff`)));
    });

    test('invariant 8: a doer cannot become the operator with the log, the printed link or the agent passcode', async () => {
      const matchedMission = await xmesh.runMissionUntilReviewed();
      await xmesh.runEndOfDay();
      const workspace = xmesh.createWorkspace();
      const serviceOutput = xmesh.process.output.stdout + xmesh.getLog();
      writeFileSync(join(workspace, 'service.log'), serviceOutput);
      writeFileSync(join(workspace, 'mcp-passcode'), xmesh.agentPasscode);
      const buildCurlScript = (path, body, token = 'none') =>
        `curl -s -o /dev/null -w '%{http_code} ' -H "x-mesh-token: ${token}" -d "${body}" ${xmesh.url}${path}`;
      const doer = [
        buildCurlScript('/api/session', '{\\"passcode\\":\\"$(sed -n s/.*#link=//p service.log)\\"}'),
        ...[`/api/lifecycle/${matchedMission.key}`, '/api/session/link', '/api/credentials'].map((path) =>
          buildCurlScript(path, '{\\"verdict\\":\\"dismissed\\"}', '$(cat mcp-passcode)'),
        ),
      ].join('; ');
      await xmesh.runMissionUntilReviewed(buildScriptedOffer({ workspace, doer: `{ ${doer}; } > answers` }));
      expect(readFileSync(join(workspace, 'answers'), 'utf8')).toBe('401 403 403 403 ');
      expect(serviceOutput).not.toContain(xmesh.passcode);
      expect(findFilesContaining(join(xmesh.stateDirectory, 'temporal'), xmesh.passcode)).toEqual([]);
      // Once no agent is running, the operator can still redeem the link.
      expect((await xmesh.post('/api/session', { passcode: /#link=(\S+)/.exec(serviceOutput)[1] })).role).toBe(
        'operator',
      );
    });

    test("invariant 8: an unsigned or replayed signal, or a forged start, on Temporal's port changes nothing", async () => {
      const { key } = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ critic: buildVerdictScript('object') }));
      await xmesh.runEndOfDay();
      await xmesh.post(`/api/lifecycle/${key}`, { verdict: 'validated' });
      const unsettledMission = await xmesh.runMissionUntilReviewed();
      await withTemporalClient(xmesh, async ({ client, names, getWorkflowHandle }) => {
        const { events } = await getWorkflowHandle(key).fetchHistory();
        const signal = events
          .map((event) => event.workflowExecutionSignaledEventAttributes)
          .find((sent) => sent?.signalName === 'ruling');
        const genuine = JSON.parse(Buffer.from(signal.input.payloads[0].data).toString());
        await xmesh.post(`/api/lifecycle/${key}`, { verdict: 'dismissed' });

        const start = { taskQueue: names.queue, workflowIdConflictPolicy: 'TERMINATE_EXISTING' };
        const initialState = { version: 0, stage: 'settled', slots: [], outcome: null, reason: null, ruling: null };
        for (const request of [
          genuine,
          { ...genuine, command: { ...genuine.command, inputHash: randomUUID() } },
          { verdict: 'validated' },
          null,
        ]) {
          const forged = {
            ...start,
            workflowId: names.formatWorkflowId(key),
            args: [key, initialState],
            signal: 'ruling',
            signalArgs: [request],
          };
          const run = await client.workflow.signalWithStart('mission', forged);
          expect((await run.result()).ruling).toMatchObject({ verdict: 'dismissed' });
          expect(
            await client.workflow.execute('endOfDay', { ...start, workflowId: 'forged', args: [request] }),
          ).toBeNull();
        }
        const unknownRun = await client.workflow.signalWithStart('mission', {
          ...start,
          workflowId: 'forged',
          args: ['mission-000000', { ...initialState, stage: 'offered' }],
          signal: 'refresh',
          signalArgs: [],
        });
        expect(await unknownRun.result()).toEqual({ outcome: null, reason: null, ruling: null });
      });
      expect((await listEvents(xmesh, key, 'ruling')).map(({ verdict }) => verdict)).toEqual([
        'validated',
        'dismissed',
      ]);
      expect((await xmesh.getMission(unsettledMission.key)).settlement).toBeNull();
    });

    test('invariants 7 and 8: cancelling, terminating or replacing a run stops no agent and starts no second one', async () => {
      const markerDirectory = xmesh.createWorkspace();
      const blockScript = `touch ${markerDirectory}/$XMESH_MISSION; ${buildWaitForFileScript(`${markerDirectory}/release`)}`;
      await withTemporalClient(xmesh, async ({ client, names, getWorkflowHandle }) => {
        const createReplacement = (workflowState) => async (key) => {
          const grants = await listEvents(xmesh, key, 'grant');
          const slots = grants.map(({ seq }) => ({ id: seq, role: 'critic', taskQueue: names.queue, settleMs: 1 }));
          const start = {
            taskQueue: names.queue,
            workflowId: names.formatWorkflowId(key),
            workflowIdConflictPolicy: 'TERMINATE_EXISTING',
          };
          await client.workflow.start('mission', { ...start, args: [key, { version: 1e9, slots, ...workflowState }] });
        };
        const interferences = [
          (key) => getWorkflowHandle(key).cancel(),
          (key) => getWorkflowHandle(key).terminate(),
          createReplacement({ stage: 'reviewing' }),
          createReplacement({ stage: 'settled', slots: [] }),
        ];
        const offerRequests = [
          buildScriptedOffer({ doer: `${blockScript}; ${PASSING_DOER_SCRIPT}` }),
          buildScriptedOffer({ critic: `${blockScript}; ${buildVerdictScript('approve')}` }),
        ];
        const keys = [];
        // Reviews first: once blocked doers occupy every slot, no other mission can reach its review.
        for (const offerRequest of offerRequests.reverse()) {
          for (const interfere of interferences) {
            const { key } = await xmesh.createOffer(offerRequest);
            await waitForFile(join(markerDirectory, key));
            await interfere(key);
            keys.push(key);
          }
        }
        touchFile(join(markerDirectory, 'release'));
        for (const key of keys) {
          expect((await xmesh.waitForReview(key)).provisional).toMatchObject({ outcome: 'matched' });
          expect(await listLedgerEntries(xmesh, key)).toMatchObject([{ failed: false }, { failed: false }]);
        }
      });
    });
  });
});
