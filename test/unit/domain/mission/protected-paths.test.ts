import { posix } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { compileGlobs } from '../../../../src/common/paths/glob.ts';
import { listProtectWarnings, normalizeProtectGlobs } from '../../../../src/domain/mission/protected-paths.ts';

const matchesGlob = (glob, path) => compileGlobs(normalizeProtectGlobs([glob], '/workspace')).matchesPath(path);

test.each([
  ['*.lock', 'a/b/yarn.lock'],
  ['data/', 'data/x/y.csv'],
  ['test/**', 'test/.hidden/a'],
  ['src/**/*.ts', 'src/a.ts'],
  ['/workspace/a.txt', 'a.txt'],
  ['{src,lib}/{a,b{1,2}}.js', 'lib/b2.js'],
  ['{a}.txt', '{a}.txt'],
  ['{a,b', '{a,b'],
  ['[a-c]?.md', 'b😀.md'],
  ['[!a].md', 'b.md'],
  ['app/(shop)/[id].ts', 'app/(shop)/[id].ts'],
  ['app/[[...slug]]/page.tsx', 'app/[[...slug]]/page.tsx'],
  ['*.test.sh', '../../test/a.test.sh'],
  ['test/**', '../../test/a.test.sh'],
  ['.', '../sibling/a'],
  ['caf\u00e9/**', 'cafe\u0301/menu'],
  ['cafe\u0301.txt', 'caf\u00e9.txt'],
  ['test/*.sh', 'test/a\nb.sh'],
  ['test', 'x\ny/test/a\u2028b'],
])('the glob %j matches %j', (glob, path) => {
  expect(matchesGlob(glob, path)).toBe(true);
});

test.each([
  ['test/*.sh', 'test/deep/a.sh'],
  ['test/**', 'src/test/a'],
  ['test', 'latest'],
  ['a**b', 'a/b'],
  ['[!a].md', 'a.md'],
  ['\\*.md', 'a.md'],
  ['/workspace/a.txt', 'sub/a.txt'],
  ['/workspace/a.txt', '../a.txt'],
])('the glob %j does not match %j', (glob, path) => {
  expect(matchesGlob(glob, path)).toBe(false);
});

test("agrees with Node's own glob matcher on the path or one of its parent directories", () => {
  const globSegment = fc.constantFrom('a', 'b', '*', '**', 'a*', '*b', '?', '[ab]', '{a,bb}', '{a*,b}b');
  const globs = fc.array(globSegment, { minLength: 2, maxLength: 4 }).filter((segments) => segments.at(-1) !== '**');
  const paths = fc.array(fc.constantFrom('a', 'b', 'ab', 'bb', 'c'), { minLength: 1, maxLength: 5 });
  const property = fc.property(globs, paths, (globSegments, names) => {
    const glob = globSegments.join('/');
    const expected = names.some((_, index) => posix.matchesGlob(names.slice(0, index + 1).join('/'), glob));
    expect(compileGlobs([glob]).matchesPath(names.join('/'))).toBe(expected);
  });
  fc.assert(property, { seed: 10, numRuns: 1000 });
});

test('an anchored glob cannot match below an unrelated directory', () => {
  expect(['src', 'test', 'test/unit'].map(compileGlobs(['test/unit/*.js']).mayMatchBelow)).toEqual([false, true, true]);
});

const AMBIGUOUS_GLOB = `${'{a,a}'.repeat(40)}b`;

test('an offer with 40 brace groups is refused', () => {
  expect(() => normalizeProtectGlobs([AMBIGUOUS_GLOB], '/workspace')).toThrow(
    /protect\[0\] .* has 40 brace groups; the maximum is 10/,
  );
});

test('a stored glob with 40 ambiguous brace groups is matched without backtracking', () => {
  const paths = ['c', 'b'].map((suffix) => 'a'.repeat(40) + suffix);
  expect(paths.map(compileGlobs([AMBIGUOUS_GLOB]).matchesPath)).toEqual([false, true]);
});

test.each(['a.txt,b.txt', 'a.txt b.txt', 'test/** docs/**', 'a;b'])('the list %j gets a warning', (glob) => {
  expect(listProtectWarnings([glob])).toEqual([expect.stringContaining('not as a list')]);
});

test('single globs get no warning', () => {
  expect(listProtectWarnings(['{a,b}.txt', 'My Documents/a.txt', '[,;]'])).toEqual([]);
});
