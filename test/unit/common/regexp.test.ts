import fc from 'fast-check';
import { expect, test } from 'vitest';
import { escapeRegExp, rewriteWorkspacePaths } from '../../../src/common/text/regexp.ts';

test('an escaped text matches itself as a regular expression', () => {
  const matchesItself = (text) => new RegExp(`^${escapeRegExp(text)}$`, 'u').test(text);
  fc.assert(fc.property(fc.string(), matchesItself), { seed: 1 });
});

test('rewrites paths under the workspace, in prose and in commands', () => {
  const text = 'See /w/a(1)/x.md, in /w/a(1). Run: cd "/w/a(1)" && ls /w/a(1);';
  expect(rewriteWorkspacePaths(text, '/w/a(1)', '/t/$&')).toBe(
    'See /t/$&/x.md, in /t/$&. Run: cd "/t/$&" && ls /t/$&;',
  );
});

test.for(['/w/app2', '/w/app-old', '/w/app.bak', '/w/app@2', '/w/appé', '/w/app+x', '/srv/w/app', './w/app'])(
  'does not rewrite %s, which is outside the workspace',
  (path) => expect(rewriteWorkspacePaths(`cd ${path}`, '/w/app', '/t')).toBe(`cd ${path}`),
);
