import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { chromiumSkipReason, startBrowser } from '../../helpers/service/browser.ts';
import { startXmesh } from '../../helpers/service/xmesh.ts';
import { seedStationData } from './seed-data.ts';

const DISPLAY_OPTIONS = {
  light: { colorScheme: 'light' },
  dark: { colorScheme: 'dark' },
  phone: { viewport: { width: 375, height: 812 }, isMobile: true, hasTouch: true },
};

describe.skipIf(chromiumSkipReason)('Station screens', () => {
  let xmesh, browser, seeded;
  beforeAll(async () => {
    [xmesh, browser] = await Promise.all([startXmesh(), startBrowser()]);
    seeded = await seedStationData(xmesh);
  });
  afterAll(() => Promise.all([browser?.close(), xmesh?.remove()]));

  describe.for(Object.keys(DISPLAY_OPTIONS))('%s', (displayName) => {
    let page, pageErrors;
    beforeAll(async () => {
      ({ page, pageErrors } = await browser.openPage(xmesh.url, DISPLAY_OPTIONS[displayName]));
      await page.getByLabel('Passcode').fill(xmesh.passcode);
      await page.keyboard.press('Enter');
      await page.getByText(/^live$/).waitFor();
    });
    afterEach(() => expect(pageErrors.splice(0)).toEqual([]));
    afterAll(() => page.context().close());

    const openPath = (path) => page.goto(`${xmesh.url}/#/${path}`);
    const measureOverflow = (locator) => locator.evaluate((element) => element.scrollWidth - element.clientWidth);

    /** Asserts that the screen shows `expectedTexts` with no horizontal overflow, and saves a screenshot if requested. */
    async function expectScreen(screenName, expectedTexts, targetPage = page) {
      const main = targetPage.getByRole('main');
      for (const text of expectedTexts) await main.getByText(text).first().waitFor();
      await targetPage.getByText('Loading…').first().waitFor({ state: 'detached' });
      expect(await measureOverflow(main), screenName).toBe(0);
      const outputDirectory = process.env.XMESH_SCREENSHOTS;
      if (outputDirectory)
        await targetPage.screenshot({ path: join(outputDirectory, `${displayName}-${screenName}.png`) });
    }
    async function openFirstBreak() {
      await openPath('');
      await page.getByRole('button', { name: /^Breaks/ }).click();
    }

    test('renders the sign-in screen', async () => {
      const signedOutTab = await browser.openPage(xmesh.url, DISPLAY_OPTIONS[displayName]);
      await expectScreen('sign-in', ['Sign in to the Station'], signedOutTab.page);
      await signedOutTab.page.context().close();
      expect(signedOutTab.pageErrors).toEqual([]);
    });

    test('renders the breaks queue', async () => {
      await openFirstBreak();
      await expectScreen('breaks', [
        'pays the customer twice',
        'delivered with 1/2 checks passing',
        'Artefact.',
        'attempts: 3',
      ]);
    });

    test('highlights the evidence step that an objection cites', async () => {
      await openFirstBreak();
      expect(await page.locator('[aria-label="Cited evidence"] .cited').innerText()).toMatch(
        /^step 3\s+Bash sh test.sh/,
      );
    });

    test.for([
      ['output', 'expected 1 payout, received 2'],
      ['arguments', 'contains src/refund.ts “idempotencyKey”'],
    ])("shows a check's %s", async ([, expectedText]) => {
      await openFirstBreak();
      expect(await page.getByRole('region', { name: 'Checks' }).innerText()).toContain(expectedText);
    });

    test('renders the confirmation dialog', async () => {
      await openFirstBreak();
      await page.getByRole('button', { name: 'Dismiss' }).click();
      await expectScreen('confirm', ['The work is rejected']);
      await page.keyboard.press('Escape');
    });

    test('renders an approval card', async () => {
      await openPath('');
      await page.getByRole('button', { name: /^Approval cards/ }).click();
      await expectScreen('card', ['The doer asks for network', 'Grant always']);
    });

    test('renders the blotter', async () => {
      await openPath('blotter');
      await expectScreen('blotter', ['Upgrade the date library']);
    });

    test('fits the navigation bar in the viewport', async () => {
      expect(await measureOverflow(page.getByRole('navigation').first())).toBe(0);
    });

    test('renders a mission', async () => {
      await openPath(`missions/${seeded.refundMission.key}`);
      await expectScreen('mission', ['Settled at end of day', '$0.42', 'Open in the Temporal UI']);
    });

    test('renders the offer form', async () => {
      await openPath('offer');
      await page.getByLabel('Intent').fill('Write the migration plan');
      await page
        .getByLabel('Criteria')
        .fill('CHECK: file plan.md\nCHECK: contains plan.md ROLLBACK\nCHECK: run npm test');
      await expectScreen('offer', ['3 checks', 'not substantive']);
    });

    test('renders the page list', async () => {
      await openPath('pages');
      const { warning } = (await xmesh.get('/api/eod')).pages.at(-1);
      await expectScreen('pages', [seeded.page.id, warning]);
    });

    test('renders a page', async () => {
      await openPath(`pages/${seeded.page.id}`);
      await expectScreen('page', [seeded.refundMission.key, seeded.page.checkpoint]);
    });

    test.for([
      ['harness', ['The intervals overlap']],
      ['spend', ['$0.39 of $5.00', '$0.42']],
      ['rooms', ['whole cents']],
    ])('renders the %s screen', async ([path, expectedTexts]) => {
      await openPath(path);
      await expectScreen(path, expectedTexts);
    });

    test("fits the ledger's cost column in the viewport", async () => {
      await openPath('spend');
      const costBounds = await page.getByRole('cell', { name: '$0.42' }).boundingBox();
      expect(costBounds.x + costBounds.width).toBeLessThanOrEqual(page.viewportSize().width);
    });

    test('uses the background of the color scheme', async () => {
      const background = await page.evaluate(() => getComputedStyle(document.body).backgroundColor);
      expect(background).toBe(displayName === 'dark' ? 'rgb(15, 17, 22)' : 'rgb(246, 247, 249)');
    });
  });
});
