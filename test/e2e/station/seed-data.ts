import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { projectRoot } from '../../../scripts/build-support.mjs';
import { buildMessageScript } from '../../helpers/service/xmesh.ts';

// Scripted missions that give every screen of the Station data to show.

const buildUsage = (usd) => ({ input: usd * 21_000, cached: usd * 310_000, cacheWrite: 0, output: usd * 9000, usd });
const buildStepCommands = (...lines) => lines.map((line) => `cat <<'STEP'\n${line}\nSTEP`).join('\n');
const buildResultCommand = (text, usd, verdict?) =>
  buildMessageScript({ type: 'result', text, verdict, usage: buildUsage(usd) });
const APPROVAL_COMMAND = buildResultCommand(
  'I read the diff and the log. The change does what was asked.',
  0.08,
  'approve',
);

const ORIGINAL_REFUND_SOURCE = `export async function refund(order, amount) {
  const charge = await charges.find(order.id);
  return gateway.refund(charge.id, amount);
}
`;
const CHANGED_REFUND_SOURCE = `export async function refund(order, amount) {
  const charge = await charges.find(order.id);
  return withRetry({ attempts: 3 }, () =>
    gateway.refund(charge.id, amount, { idempotencyKey: randomUUID() }),
  );
}
`;

function createScriptedOffer(
  xmesh,
  intent,
  { doer = '', critic = APPROVAL_COMMAND, criteria = 'CHECK: contains CHANGES.md Done', files = {} } = {},
) {
  const workspace = xmesh.createWorkspace();
  const doerScript =
    doer ||
    `${buildStepCommands('Read CHANGES.md', 'Edit CHANGES.md')}\necho Done > CHANGES.md\n${buildResultCommand(`${intent}: done, and noted in CHANGES.md.`, 0.31)}`;
  for (const [path, text] of Object.entries({ ...files, 'doer.sh': doerScript })) {
    mkdirSync(dirname(join(workspace, path)), { recursive: true });
    writeFileSync(join(workspace, path), text);
  }
  return { intent: `${intent}\nDO: sh doer.sh\nREVIEW: ${critic}`, criteria, workspace };
}

const createRefundOffer = (xmesh) =>
  createScriptedOffer(xmesh, 'Retry refunds when the payment gateway times out', {
    files: {
      'src/refund.ts': ORIGINAL_REFUND_SOURCE,
      'test.sh': buildStepCommands('FAIL  refund > a retry pays out once', '  expected 1 payout, received 2').concat(
        '\nexit 1',
      ),
    },
    criteria: 'A retry never pays twice.\nCHECK: run sh test.sh\nCHECK: contains src/refund.ts idempotencyKey',
    doer: [
      buildStepCommands(
        'Read src/refund.ts',
        'Edit src/refund.ts: wrap the gateway call in withRetry',
        'Bash sh test.sh → exit 1: expected 1 payout, received 2',
        'Bash git diff --stat → 1 file changed',
      ),
      `cat > src/refund.ts <<'FILE'\n${CHANGED_REFUND_SOURCE}FILE`,
      buildResultCommand('Refunds now retry three times on a timeout. The tests pass.', 0.42),
    ].join('\n'),
    critic: buildResultCommand(
      'src/refund.ts:4 makes a new idempotency key on every attempt, so a retry after a timeout pays the customer twice. The doer saw the test fail at step 3 and still reported that it passes. Derive the key from the order, outside the retry.',
      0.11,
      'object',
    ),
  });

export async function seedStationData(xmesh) {
  const runMission = (intent, script?, options?) =>
    xmesh.runMissionUntilReviewed(createScriptedOffer(xmesh, intent, script), options);
  const buildObjectingCritic = (text) => ({ critic: buildResultCommand(text, 0.09, 'object') });
  const silentCritic = { critic: 'true' };

  await xmesh.post('/api/rooms', { name: 'payments', charter: 'Refunds, charges, invoices and the payment gateway.' });
  await xmesh.post('/api/rooms', { name: 'search', charter: 'The search index, its ranking and its queries.' });
  await runMission('Describe the release process', silentCritic);
  await xmesh.runEndOfDay();
  const [lessonMission] = await Promise.all([
    runMission(
      'Round invoices to the cent before the payment gateway charges',
      buildObjectingCritic('Totals are summed as floats. Keep money in whole cents.'),
    ),
    runMission(
      'Paginate the audit log export',
      buildObjectingCritic('The last page is dropped when the total divides evenly (step 2).'),
    ),
    runMission('Upgrade the date library'),
  ]);
  await xmesh.runEndOfDay();
  await xmesh.post(`/api/lifecycle/${lessonMission.key}`, {
    verdict: 'dismissed',
    note: 'The ledger has the same rule.',
  });

  const rubric = readFileSync(join(projectRoot, 'resources/rubric.md'), 'utf8');
  mkdirSync(join(xmesh.stateDirectory, 'resources'), { recursive: true });
  writeFileSync(join(xmesh.stateDirectory, 'resources/rubric.md'), `${rubric}\nLook hard at arithmetic on money.\n`);
  await Promise.all([
    runMission('Write the runbook for a database failover', { criteria: 'CHECK: file CHANGES.md' }),
    runMission('Cache feature flags for thirty seconds'),
    runMission('Remove the unused avatar service'),
    runMission('Add a health check to the mail worker', {}, { token: xmesh.agentPasscode }),
    runMission('Rank exact matches first in search queries'),
  ]);
  const refundMission = await xmesh.runMissionUntilReviewed(createRefundOffer(xmesh));
  const page = await xmesh.runEndOfDay();

  await Promise.all([
    runMission('Refresh the exchange-rate fixtures', {
      doer: buildMessageScript({ type: 'blocked', capability: 'network', reason: 'The rates come from a server.' }),
    }),
    runMission('Split the settings page into tabs', silentCritic),
  ]);
  return { refundMission, page };
}
