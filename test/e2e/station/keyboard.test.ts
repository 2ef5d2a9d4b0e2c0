import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { chromiumSkipReason, startBrowser } from '../../helpers/service/browser.ts';
import { buildMessageScript, buildScriptedOffer, startXmesh } from '../../helpers/service/xmesh.ts';

describe.skipIf(chromiumSkipReason)('Station keyboard input', () => {
  let xmesh, browser, page, pageErrors;
  /** The path of each POST that the page has sent since it signed in. */
  let postedPaths;
  beforeAll(async () => {
    [xmesh, browser] = await Promise.all([startXmesh(), startBrowser()]);
  });
  afterEach(async () => {
    await page.context().close();
    expect(pageErrors).toEqual([]);
  });
  afterAll(() => Promise.all([browser?.close(), xmesh?.remove()]));

  const waitForText = (text, scope = page) => scope.getByText(text).first().waitFor();
  const getDialog = () => page.getByRole('dialog');

  async function signIn(path = '') {
    ({ page, pageErrors } = await browser.openPage(`${xmesh.url}/#/${path}`));
    await page.getByLabel('Passcode').fill(xmesh.passcode);
    await page.keyboard.press('Enter');
    await waitForText(/^live$/);
    postedPaths = [];
    page.on('request', (request) => request.method() === 'POST' && postedPaths.push(new URL(request.url()).pathname));
  }
  async function selectEntry({ key }) {
    await signIn();
    await page.locator('.entry-lists').getByText(key.replace('mission-', '')).click();
    await waitForText('offered by', page.getByRole('article'));
  }
  async function openMission({ key }) {
    await signIn(`missions/${key}`);
    await waitForText('Particulars');
  }
  /** Delays the matching requests until the returned function is called. */
  async function delayRequests(pathname) {
    let releaseRequests;
    const released = new Promise((resolve) => {
      releaseRequests = resolve;
    });
    await page.route(
      (url) => url.pathname === pathname,
      (route) => released.then(() => route.continue()),
    );
    return releaseRequests;
  }
  async function confirmDialog() {
    await page.keyboard.press('Enter');
    await getDialog().waitFor({ state: 'detached' });
  }
  const createCard = () =>
    xmesh.runMissionUntilReviewed(
      buildScriptedOffer({ doer: buildMessageScript({ type: 'blocked', capability: 'network' }) }),
    );
  async function createBreak() {
    const mission = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ doer: 'touch plan.md' }));
    await xmesh.runEndOfDay();
    return mission;
  }

  test('a reason typed after `d` denies only the selected card', async () => {
    await createCard();
    const card = await createCard();
    await selectEntry(card);
    await page.keyboard.type('dno network for a docs task');
    await confirmDialog();
    expect(postedPaths).toEqual([`/api/approvals/${card.key.replace('mission', 'card')}`]);
  });

  test("a card's note is shown on the timeline", async () => {
    const card = await createCard();
    await selectEntry(card);
    await page.keyboard.type('dno network for a docs task');
    await confirmDialog();
    await page.goto(`${xmesh.url}/#/missions/${card.key}`);
    await waitForText('Card denied by operator: no network for a docs task');
  });

  test('`j`, `r` and a note replay the next break before it has loaded', async () => {
    const next = await createBreak();
    const first = await createBreak();
    await selectEntry(first);
    const releaseRequests = await delayRequests(`/api/commissions/${next.key}`);
    await page.keyboard.type('jradd a rollback step\n');
    releaseRequests();
    await getDialog().waitFor({ state: 'detached' });
    const { ruling, replay } = await xmesh.getMission(next.key);
    expect([ruling, (await xmesh.getMission(replay)).criteria]).toEqual([
      null,
      `${next.criteria}\nadd a rollback step`,
    ]);
  });

  test('a note is preserved when the mission screen finishes loading', async () => {
    const mission = await createBreak();
    await selectEntry(await createBreak());
    const releaseRequests = await delayRequests(`/api/commissions/${mission.key}`);
    await page.keyboard.type('jovgood ');
    releaseRequests();
    await waitForText('Particulars');
    await page.keyboard.type('enough');
    await confirmDialog();
    expect((await xmesh.getMission(mission.key)).ruling).toMatchObject({ verdict: 'validated', note: 'good enough' });
  });

  test.for(['always deny', 'end of day', 'vadd a step'])('"%s" and Enter on a card trigger no action', async (text) => {
    await selectEntry(await createCard());
    await page.keyboard.type(`${text}\n`);
    await waitForText('Typing paused the shortcuts');
    expect([postedPaths, await getDialog().count()]).toEqual([[], 0]);
  });

  test('Escape resumes the shortcuts', async () => {
    await selectEntry(await createBreak());
    await page.keyboard.type('x');
    await page.keyboard.press('Escape');
    await page.keyboard.type('d');
    expect(await getDialog().getAttribute('aria-label')).toBe('Dismiss');
  });

  test('text that starts while a confirmation is being sent opens no dialog', async () => {
    await createBreak();
    const first = await createBreak();
    await selectEntry(first);
    const releaseRequests = await delayRequests(`/api/lifecycle/${first.key}`);
    await page.keyboard.type('v\nrad');
    releaseRequests();
    await getDialog().waitFor({ state: 'detached' });
    await page.keyboard.type('d a step');
    expect(await getDialog().count()).toBe(0);
  });

  test('Space on the Confirm button goes to the note', async () => {
    await selectEntry(await createBreak());
    await page.keyboard.type('dnot');
    await getDialog().getByRole('button', { name: 'Confirm' }).focus();
    await page.keyboard.type(' yet');
    expect([postedPaths, await page.getByLabel('Note').inputValue()]).toEqual([[], 'not yet']);
  });

  test('`:always` makes a standing grant', async () => {
    const card = await createCard();
    await selectEntry(card);
    await page.keyboard.type(':always');
    await confirmDialog();
    expect((await xmesh.getMission(card.key)).card).toMatchObject({ decision: 'granted', standing: true });
  });

  test('`:eod` runs end of day, and its page shows the note', async () => {
    await signIn('pages');
    await waitForText('Run end of day');
    await page.keyboard.type(':eodbefore the release');
    await confirmDialog();
    await page.getByRole('link', { name: 'Open', exact: true }).click();
    await waitForText('operator: before the release');
  });

  test('the note of a deep report is shown on the timeline', async () => {
    await openMission(await createBreak());
    await page.getByRole('button', { name: 'Deep report' }).click();
    await page.keyboard.type('second failure today');
    await confirmDialog();
    await waitForText('Note by operator (deep report): second failure today');
  });

  test.for([
    ['ruling', (key) => xmesh.post(`/api/lifecycle/${key}`, { verdict: 'validated' }), 'It was validated by operator'],
    ['replay', (key) => xmesh.post(`/api/commissions/${key}/replay`), 'It was replayed as mission-'],
  ])(
    "another operator's %s is shown in the open dialog, which sends nothing",
    async ([, decideMission, expectedText]) => {
      const mission = await createBreak();
      await openMission(mission);
      await page.keyboard.type('d');
      await decideMission(mission.key);
      await waitForText(expectedText, getDialog());
      await page.keyboard.type('\nx');
      expect([await page.getByLabel('Note').inputValue(), postedPaths]).toEqual(['x', []]);
    },
  );

  test('the service rejects a ruling when the page has not seen an earlier one', async () => {
    const mission = await createBreak();
    await openMission(mission);
    await delayRequests(`/api/commissions/${mission.key}`);
    await xmesh.post(`/api/lifecycle/${mission.key}`, { verdict: 'validated' });
    await page.keyboard.type('d\n');
    await waitForText('It was validated by operator', page.getByRole('alert'));
    expect((await xmesh.getMission(mission.key)).ruling.verdict).toBe('validated');
  });

  test('the offer screen shows the warnings of the preview, then those of the offer', async () => {
    await signIn('offer');
    await page.getByLabel('Intent').fill('Say hi');
    await waitForText('No substantive check', page.getByRole('main'));
    await page.getByRole('button', { name: 'Offer mission' }).click();
    await waitForText('No substantive check', page.locator('.toast'));
  });

  test("a replay's warnings stay until they are closed", async () => {
    await openMission(await xmesh.runMissionUntilReviewed(buildScriptedOffer({ criteria: 'CHECK: file plan.md' })));
    await page.clock.install();
    await page.keyboard.type('r');
    await confirmDialog();
    await page.clock.fastForward(20_000);
    expect(await page.locator('.toast').innerText()).toContain('No substantive check');
  });

  test('signing out revokes the token', async () => {
    await signIn();
    const token = await page.evaluate(() => localStorage.getItem('xmesh-token'));
    await page.getByRole('button', { name: 'Sign out' }).click();
    await waitForText('Sign in to the Station');
    expect((await xmesh.request('GET', '/api/desk', undefined, { token })).status).toBe(401);
  });

  test('signing out shows an error when the revocation fails', async () => {
    await signIn();
    await page.route('**/api/session*', (route) => route.abort());
    await page.getByRole('button', { name: 'Sign out' }).click();
    await waitForText('could not be revoked', page.getByRole('alert'));
  });
});
