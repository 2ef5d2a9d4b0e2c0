import fc from 'fast-check';
import { expect, test } from 'vitest';
import { findFailingStep } from '../../../src/domain/landing/bisect.ts';
import { extractManifestHooks, isSensitivePath } from '../../../src/domain/landing/sensitive-changes.ts';

test('bisection finds the first bad step within 1 + log2 runs, and runs a good batch once', async () => {
  const property = fc.asyncProperty(fc.integer({ min: 1, max: 200 }), fc.nat(250), async (stepCount, badIndex) => {
    let runCount = 0;
    const result = await findFailingStep(stepCount, 0, async (length) => {
      runCount += 1;
      return length > badIndex ? length : null;
    });
    const isBad = badIndex < stepCount;
    expect(result).toEqual(isBad ? { index: badIndex, failure: badIndex + 1 } : null);
    expect(runCount).toBeLessThanOrEqual(isBad ? 1 + Math.ceil(Math.log2(stepCount)) : 1);
  });
  await fc.assert(property, { seed: 14 });
});

test.each([
  ['.github/workflows/ci.yml', true],
  ['../.gitlab-ci.yml', true],
  ['web/.husky/pre-commit', true],
  ['packages/a/.npmrc', true],
  ['.cargo/config.toml', true],
  ['.github/ISSUE_TEMPLATE/bug.md', false],
  ['src/hooks/use-state.ts', false],
])('%s is a change for a person: %s', (path, expected) => {
  expect(isSensitivePath(path)).toBe(expected);
});

test.each([
  [{ scripts: { postinstall: 'run' } }, true],
  [{ scripts: { test: 'run' }, dependencies: { a: '1' } }, false],
])('the manifest %j changes what an installation runs: %s', (manifest, expected) => {
  expect(extractManifestHooks(JSON.stringify(manifest)) !== extractManifestHooks('{}')).toBe(expected);
});
