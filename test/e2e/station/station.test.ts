import { execSync } from 'node:child_process';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { chromiumSkipReason, startBrowser } from '../../helpers/service/browser.ts';
import {
  buildMessageScript,
  buildScriptedOffer,
  buildVerdictScript,
  PASSING_DOER_SCRIPT,
  startXmesh,
  waitUntil,
} from '../../helpers/service/xmesh.ts';
import { INIT_REPOSITORY_SCRIPT, runShellScript, writeFiles } from '../../helpers/workspace-fixture.ts';

describe.skipIf(chromiumSkipReason)('the Station', () => {
  let xmesh, browser, page;
  const openTabs = [];
  beforeAll(async () => {
    [xmesh, browser] = await Promise.all([startXmesh(), startBrowser()]);
  });
  afterEach(async () => {
    for (const tab of openTabs.splice(0)) {
      await tab.page.context().close();
      expect(tab.pageErrors).toEqual([]);
    }
  });
  afterAll(() => Promise.all([browser?.close(), xmesh?.remove()]));

  const waitForText = (text, scope = page) => scope.getByText(text).first().waitFor();
  const waitForDialogToClose = () => page.getByRole('dialog').waitFor({ state: 'detached' });
  const getEntryDetail = () => page.getByRole('article', { name: 'Selected mission' });
  const getEntryRow = ({ key }) => page.locator('.entry-lists').getByText(key.replace('mission-', ''));
  const getRuling = async ({ key }) => (await xmesh.getMission(key)).ruling;

  async function openTab(url) {
    const tab = await browser.openPage(url);
    openTabs.push(tab);
    page = tab.page;
  }
  async function signIn(path = '', passcode = xmesh.passcode) {
    await openTab(`${xmesh.url}/#/${path}`);
    await page.getByLabel('Passcode').fill(passcode);
    await page.keyboard.press('Enter');
    await waitForText(/^live$/);
  }
  async function waitForSelection({ key }) {
    await waitForText(key, getEntryDetail());
    await getEntryDetail().getByRole('button', { name: 'Replay' }).waitFor();
  }
  async function confirmAction(buttonName) {
    await page.getByRole('button', { name: buttonName }).click();
    await page.getByRole('button', { name: 'Confirm' }).click();
    await waitForDialogToClose();
  }
  /** Sends auto-repeated `keydown` events, and leaves `key` pressed. */
  async function holdKey(key) {
    for (let index = 0; index < 8; index++) await page.keyboard.down(key);
  }
  /** Returns the new breaks in queue order. They precede all earlier breaks. */
  async function createBreaks(breakCount) {
    const offers = [];
    while (offers.length < breakCount)
      offers.unshift(await xmesh.createOffer(buildScriptedOffer({ critic: buildVerdictScript('object') })));
    await Promise.all(offers.map(({ key }) => xmesh.waitForReview(key)));
    await xmesh.runEndOfDay();
    return offers;
  }
  async function signInWithBreaks(breakCount) {
    const breaks = await createBreaks(breakCount);
    await signIn();
    await waitForSelection(breaks[0]);
    return breaks;
  }
  /** Makes the queue routes of the current tab return only the entries of `missions`, then reloads it. */
  async function restrictQueue(missions) {
    const isIncluded = (entry) => missions.some(({ key }) => key === entry.key);
    await page.route(/\/api\/(eod\/breaks|approvals)\?/, async (route) => {
      const { pathname, search } = new URL(route.request().url());
      const response = await xmesh.get(pathname + search);
      for (const listName of ['breaks', 'attention', 'approvals'])
        response[listName] &&= response[listName].filter(isIncluded);
      await route.fulfill({ json: response });
    });
    await page.reload();
  }

  describe('sessions', () => {
    async function openLoginLink() {
      const { url } = await xmesh.post('/api/session/link');
      await openTab(url);
      await waitForText('Breaks queue', page.getByRole('heading'));
      return url;
    }
    async function signInAsAgent(name) {
      const { passcode } = await xmesh.post('/api/credentials', { name, role: 'agent' });
      await signIn('', passcode);
    }

    test('a login link is removed from the URL', async () => {
      await openLoginLink();
      expect(page.url()).toBe(`${xmesh.url}/#/`);
    });

    test('a session survives a reload', async () => {
      await openLoginLink();
      await page.reload();
      await waitForText(/^live$/);
    });

    test('a used login link creates no session', async () => {
      const url = await openLoginLink();
      await page.getByRole('button', { name: 'Sign out' }).click();
      await page.goto(url);
      await waitForText('A link works once', page.getByRole('alert'));
      expect(await page.evaluate(() => localStorage.length)).toBe(0);
    });

    test('an agent session shows no operator buttons', async () => {
      const [mission] = await createBreaks(1);
      await signInAsAgent('visitor');
      await waitForText(mission.key, getEntryDetail());
      await waitForText('Only an operator can decide this');
      expect(await page.getByRole('button', { name: /^(Validate|Dismiss|Replay|Run end of day)/ }).count()).toBe(0);
    });

    test('revoking a credential ends its session', async () => {
      await signInAsAgent('revoked');
      await xmesh.request('DELETE', '/api/credentials/revoked');
      await waitForText('Your session has ended');
    });
  });

  describe('breaks queue', () => {
    test('shows the empty state when it has no entries', async () => {
      await signIn();
      await restrictQueue([]);
      await waitForText('Nothing needs you');
    });

    test('held keys rule on one mission only', async () => {
      const [first, second] = await signInWithBreaks(2);
      await holdKey('v');
      await page.keyboard.up('v');
      await page.keyboard.type('valid: dr');
      await holdKey('Enter');
      await waitForSelection(second);
      await holdKey('Enter');
      await page.keyboard.press('d');
      await waitForText(second.key, page.getByRole('dialog'));
      await holdKey('Enter');
      await page.keyboard.up('Enter');
      await page.keyboard.press('Escape');
      await waitForDialogToClose();
      expect(await getRuling(first)).toMatchObject({ verdict: 'validated', note: 'valid: dr' });
      expect(await getRuling(second)).toBeNull();
    });

    test('dismissing the last entry selects the previous one', async () => {
      const [first, last] = await signInWithBreaks(2);
      await restrictQueue([first, last]);
      await waitForSelection(first);
      await page.keyboard.press('j');
      await waitForSelection(last);
      await page.keyboard.type('d\n');
      await waitForSelection(first);
      expect(await getRuling(last)).toMatchObject({ verdict: 'dismissed', note: null });
    });

    test('`r` replays with the note appended to the criteria', async () => {
      const [mission] = await signInWithBreaks(1);
      await page.keyboard.type('rName the owner\n');
      const replay = await xmesh.waitForReview(
        await waitUntil(async () => (await xmesh.getMission(mission.key)).replay),
      );
      expect(replay.criteria).toBe(`${mission.criteria}\nName the owner`);
    });

    test('a new break does not change the selection', async () => {
      const [selectedBreak] = await signInWithBreaks(1);
      await page.keyboard.press('d');
      const [newBreak] = await createBreaks(1);
      await getEntryRow(newBreak).waitFor();
      await page.keyboard.press('Enter');
      expect(await waitUntil(() => getRuling(selectedBreak))).toMatchObject({ verdict: 'dismissed' });
      expect(await getRuling(newBreak)).toBeNull();
    });

    test("another operator's ruling keeps the selection and the note, and disables the actions", async () => {
      const [mission] = await signInWithBreaks(1);
      await page.keyboard.press('d');
      await xmesh.post(`/api/lifecycle/${mission.key}`, { verdict: 'validated' });
      await waitForText('This has left the queue', getEntryDetail());
      await page.keyboard.type('just dead code\n');
      await waitForText('can no longer be done', page.getByRole('dialog'));
      expect(await page.getByLabel('Note').inputValue()).toBe('just dead code');
      await page.keyboard.press('Escape');
      await waitForDialogToClose();
      expect(await getEntryDetail().getByRole('button').count()).toBe(0);
      expect(await getRuling(mission)).toMatchObject({ verdict: 'validated' });
    });

    test('a break with a running revision links to it', async () => {
      const doer = 'if [ -e tried ]; then sleep 300; fi; touch tried';
      const mission = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ doer, revisions: 1 }));
      const replayKey = await waitUntil(async () => (await xmesh.getMission(mission.key)).replay);
      await signIn();
      await getEntryRow(mission).click();
      await waitForText(`It is already replayed as ${replayKey}`, getEntryDetail());
      await xmesh.post(`/api/commissions/${replayKey}/abandon`);
    });

    test('granting a card replays the mission with the capability', async () => {
      const { key } = await xmesh.runMissionUntilReviewed(
        buildScriptedOffer({ doer: buildMessageScript({ type: 'blocked', capability: 'network' }) }),
      );
      await signIn();
      await page.getByRole('button', { name: /^Approval cards/ }).click();
      await confirmAction(/^Grant g/);
      expect((await xmesh.waitForReview((await xmesh.getMission(key)).replay)).capabilities).toEqual(['network']);
    });

    test('the end-of-day button settles a booking', async () => {
      const { key } = await xmesh.runMissionUntilReviewed(
        buildScriptedOffer({ doer: buildMessageScript({ type: 'blocked', capability: 'network' }) }),
      );
      await signIn();
      await confirmAction('Run end of day');
      expect((await xmesh.getMission(key)).settlement.outcome).toBe('no-counterparty');
    });

    test('paginates by 25 breaks', async () => {
      await createBreaks(26);
      await signIn();
      const rows = page.getByRole('region', { name: 'Breaks' }).getByRole('listitem');
      await waitForText('25+');
      expect(await rows.count()).toBe(25);
      await page.getByRole('button', { name: 'Older' }).click();
      await waitForText('Part 2');
      expect(await rows.count()).toBe((await xmesh.get('/api/eod/breaks')).breaks.length - 25);
    });
  });

  describe('offer screen', () => {
    test('previews the criteria after each edit', async () => {
      await signIn('offer');
      await page.getByLabel('Criteria').fill('CHECK: smells plan.md');
      await waitForText('five kinds', page.getByRole('alert'));
      await page.getByLabel('Criteria').fill('CHECK: contains plan.md ROLLBACK');
      await waitForText('plan.md “ROLLBACK”');
    });

    test('opens the new mission, whose evidence is appended live', async () => {
      const workspace = xmesh.createWorkspace();
      await signIn('offer');
      await page
        .getByLabel('Intent')
        .fill('Wait\nDO: echo early; until [ -e go ]; do sleep 0.1; done; echo later; sleep 99');
      await page.getByLabel('Workspace').fill(workspace);
      await page.getByRole('button', { name: 'Offer mission' }).click();
      await waitForText('early', page.getByRole('log'));
      writeFileSync(join(workspace, 'go'), '');
      await waitForText('later', page.getByRole('log'));
      expect(await page.getByRole('log').locator('pre').allInnerTexts()).toEqual(['early', 'later']);
      await xmesh.post(`/api/commissions/${page.url().split('/').at(-1)}/abandon`);
    });
  });

  describe('mission screen', () => {
    const MARKUP = '<img class=planted src=x><b class=planted>bold</b>';
    let unreviewedMission;
    beforeAll(async () => {
      const doer = `${PASSING_DOER_SCRIPT}; echo "${MARKUP}" | tee page.html`;
      unreviewedMission = await xmesh.runMissionUntilReviewed(
        buildScriptedOffer({ intent: MARKUP, doer, critic: 'true' }),
      );
    });

    function createRepository() {
      const workspace = xmesh.createWorkspace();
      execSync(
        'git init -q && git -c user.name=fixture -c user.email=fixture@localhost commit -q --allow-empty -m start',
        {
          cwd: workspace,
          env: xmesh.env,
        },
      );
      return workspace;
    }
    async function openMergeableMission() {
      const workspace = createRepository();
      const { key } = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ workspace, isolation: 'worktree' }));
      await signIn(`missions/${key}`);
      await page.getByRole('button', { name: 'Merge' }).waitFor();
      return workspace;
    }

    test("renders an agent's markup as text", async () => {
      await signIn(`missions/${unreviewedMission.key}`);
      for (const name of ['Diff', 'Evidence', "The doer's report"])
        await waitForText(MARKUP, page.getByRole('region', { name }));
      expect(await page.locator('.planted').count()).toBe(0);
    });

    test('shows an unreported cost as unknown', async () => {
      await signIn(`missions/${unreviewedMission.key}`);
      expect(await page.getByRole('row', { name: 'Dollars' }).innerText()).toMatch(/^Dollars\s+unknown\s+unknown$/);
    });

    test('reruns a review that gave no verdict', async () => {
      const { key } = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ critic: 'true' }));
      await signIn(`missions/${key}`);
      await confirmAction('Review again');
      await waitForText('round 2');
    });

    test("shows the diff of a replay's earlier attempt", async () => {
      const original = await xmesh.runMissionUntilReviewed(
        buildScriptedOffer({ doer: 'echo earlier-change > extra.md', workspace: xmesh.createWorkspace() }),
      );
      const { key } = await xmesh.post(`/api/commissions/${original.key}/replay`, buildScriptedOffer());
      await xmesh.waitForReview(key);
      await signIn(`missions/${key}`);
      await waitForText(
        'earlier-change',
        page.getByRole('region', { name: `Also delivered: the earlier try ${original.key}` }),
      );
    });

    test('abandons a running mission', async () => {
      const { key } = await xmesh.createOffer(buildScriptedOffer({ doer: 'sleep 99' }));
      await signIn(`missions/${key}`);
      await confirmAction('Abandon');
      await waitForText('Booked withdrawn');
    });

    test('requests a deep report on a withdrawn mission', async () => {
      const { key } = await xmesh.createOffer(buildScriptedOffer({ doer: 'sleep 99' }));
      await xmesh.post(`/api/commissions/${key}/abandon`);
      await signIn(`missions/${key}`);
      await confirmAction('Deep report');
      await waitForText('is looking into it');
    });

    test('releases a mission that the loop budget holds', async () => {
      const { passcode: token } = await xmesh.post('/api/credentials', {
        name: 'spender',
        role: 'agent',
        budgetUsd: 0.5,
      });
      await xmesh.runMissionUntilReviewed(
        buildScriptedOffer({
          doer: `${PASSING_DOER_SCRIPT}; ${buildMessageScript({ type: 'result', usage: { usd: 0.6 } })}`,
        }),
        { token },
      );
      const { key } = await xmesh.createOffer(
        buildScriptedOffer({ workspace: createRepository(), isolation: 'worktree' }),
        { token },
      );
      await signIn('spend');
      await waitForText(/^held$/);
      await page.goto(`${xmesh.url}/#/missions/${key}`);
      await confirmAction('Release');
      await page.getByRole('button', { name: 'Merge' }).waitFor();
    });

    test('shows a merge error with its line breaks', async () => {
      const workspace = await openMergeableMission();
      writeFileSync(join(workspace, 'plan.md'), 'mine\n');
      await page.keyboard.type('m\n');
      await waitForText('Nothing was merged', page.getByRole('dialog'));
      expect(await page.getByRole('alert').evaluate((alert) => getComputedStyle(alert).whiteSpace)).toBe('pre-wrap');
    });

    test('merges a matched branch after a conflict is removed', async () => {
      const planPath = join(await openMergeableMission(), 'plan.md');
      writeFileSync(planPath, 'mine\n');
      await page.keyboard.type('m\n');
      await waitForText('Nothing was merged', page.getByRole('dialog'));
      await page.keyboard.press('Escape');
      rmSync(planPath);
      await confirmAction('Merge');
      expect(readFileSync(planPath, 'utf8')).toBe('ROLLBACK\n');
    });

    test('an unknown key shows a link to the blotter instead of an API hint', async () => {
      await signIn('missions/mission-000000');
      const alert = page.getByRole('alert');
      await waitForText('mission-000000', alert);
      expect(await alert.getByRole('link').getAttribute('href')).toBe('#/blotter');
      expect(await alert.innerText()).not.toContain('/api/');
    });
  });

  describe('blotter screen', () => {
    beforeAll(() => xmesh.runMissionUntilReviewed(buildScriptedOffer({ intent: 'Polish the lighthouse' })));

    test('searches case-insensitively', async () => {
      await signIn('blotter');
      await page.getByRole('searchbox').pressSequentially('LIGHThouse');
      await waitUntil(async () => (await page.locator('tbody tr').count()) === 1);
      await waitForText('Polish the lighthouse');
    });

    test('combines the status filter with a search from the URL', async () => {
      await signIn('blotter?q=lighthouse');
      await waitForText('Polish the lighthouse');
      await page.getByRole('button', { name: /^withdrawn/ }).click();
      await waitForText('No mission matches');
    });

    test('stores the search in the URL fragment', async () => {
      await signIn('blotter');
      await page.getByRole('searchbox').pressSequentially('a?%41');
      expect(page.url()).toBe(`${xmesh.url}/#/blotter?q=a%3F%2541`);
    });

    test('resumes the event stream after a service restart', async () => {
      await signIn('blotter');
      await page.locator('tbody tr').first().waitFor();
      const reconnectRequest = page.waitForRequest('**/api/stream');
      await xmesh.stop();
      await waitForText(/^offline$/);
      const reconnectHeaders = (await reconnectRequest).headers();
      await xmesh.start({ XMESH_PORT: new URL(xmesh.url).port });
      expect(reconnectHeaders['last-event-id']).toMatch(/^\d+-\d+$/);
      await xmesh.createOffer(buildScriptedOffer({ intent: 'After the restart' }));
      await waitForText('After the restart');
      await waitForText(/^live$/);
    });
  });

  test("shows the harness's objection, each check against the base, and the proof as text", async () => {
    const workspace = xmesh.createWorkspace();
    writeFiles(workspace, { 'test.sh': 'false', 'plan.md': 'ROLLBACK' });
    runShellScript(workspace, INIT_REPOSITORY_SCRIPT);
    const doer = "echo true > test.sh; mkdir test; echo > 'test/<img src=x>'";
    const criteria = 'CHECK: run sh test.sh\nCHECK: contains plan.md ROLLBACK';
    const { key } = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ workspace, doer, criteria }));
    await signIn(`missions/${key}`);
    const readPanel = (name) => page.getByRole('region', { name }).innerText();
    expect(await readPanel('Review')).toMatch(/harness\s+object\s+A failing check passes only because.*critic/s);
    expect(await readPanel('Checks')).toMatch(
      /test\.sh\s*fixed.*The base's tests fail on the new code.*still passing/s,
    );
    expect(await readPanel('Proof')).toContain('"test/<img src=x>"');
  });

  test('the rooms screen opens a room', async () => {
    await signIn();
    await page.getByRole('link', { name: 'Rooms' }).click();
    await page.getByLabel('Name').fill('Harbour');
    await page.getByLabel('Charter').fill('Boats and tides');
    await page.getByRole('button', { name: 'Open room' }).click();
    await waitForText('Boats and tides', page.getByRole('region', { name: 'harbour' }));
  });

  test('an unknown path shows the not-found screen', async () => {
    await signIn('unknown');
    await waitForText('There is no such screen');
  });
});
