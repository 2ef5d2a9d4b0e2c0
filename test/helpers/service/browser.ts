import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';

// The headless shell is preferred: the full browser also creates a window and its UI for each context.
const executablePath = ['chromium-headless-shell', 'chromium', 'chromium-browser', 'google-chrome']
  .flatMap((name) => (process.env.PATH ?? '').split(delimiter).map((directory) => join(directory, name)))
  .find(existsSync);

/** The reason to skip the suites that need a browser, or null if Chromium is installed. */
export const chromiumSkipReason = executablePath
  ? null
  : 'Chromium is not on PATH: apt-get install chromium-headless-shell';
if (chromiumSkipReason && process.env.CI === 'true') throw new Error(chromiumSkipReason);
if (chromiumSkipReason) process.stderr.write(`The Station's tests are skipped. ${chromiumSkipReason}\n`);

export async function startBrowser() {
  const browser = await chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] });
  return {
    /** Opens `url` in a new profile. `pageErrors` collects uncaught errors and Content Security Policy violations. */
    async openPage(url: string, contextOptions = {}) {
      const context = await browser.newContext({
        viewport: { width: 1360, height: 900 },
        locale: 'en-US',
        ...contextOptions,
      });
      context.setDefaultTimeout(30_000);
      const page = await context.newPage();
      const pageErrors: string[] = [];
      page.on('pageerror', (error) => pageErrors.push(error.message));
      page.on('console', (message) => {
        if (/Content Security Policy/i.test(message.text())) pageErrors.push(message.text());
      });
      await page.goto(url);
      return { page, pageErrors };
    },
    close: () => browser.close(),
  };
}
