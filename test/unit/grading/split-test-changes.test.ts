import fc from 'fast-check';
import { parse as parseToml } from 'smol-toml';
import { describe, expect, test } from 'vitest';
import { isTestPath } from '../../../src/domain/proof/test-paths.ts';
import { splitTestChanges } from '../../../src/grading/test-changes/split-test-changes.ts';

const SEEDED = { seed: 1, numRuns: 100 };

/** `edits` has the delivered text of each changed file, or null for a deleted one. */
function splitEdits(base, edits, commands = [], { prefix = '', testPathGlobs = [] } = {}) {
  const createReader = (files) => async (path) => (typeof files[path] === 'string' ? Buffer.from(files[path]) : null);
  const changes = Object.entries(edits).map(([path, text]) => ({
    path,
    status: text === null ? 'deleted' : path in base ? 'modified' : 'added',
  }));
  const readers = { readBase: createReader(base), readDelivered: createReader({ ...base, ...edits }) };
  return splitTestChanges({ changes, commands, prefix, testPathGlobs, ...readers });
}
const listTestPaths = async (...args) => (await splitEdits(...args)).map(({ path }) => path);
const buildManifest = (scripts, fields = {}) => JSON.stringify({ scripts, ...fields });

/** Whether a change to `path` is a test change. The file is added unless `base` has it. */
const isTestChange = async (command, path, base = {}, options = {}) =>
  (await listTestPaths(base, { [path]: `${base[path] ?? ''}\n` }, [command], options)).includes(path);

describe('conventions', () => {
  test.each(
    `test/a.js pkg/tests/data.json src/a.test.tsx a_test.go test_a.py src/tests.rs spec/a_spec.rb test-a.js test.sh
    src/__snapshots__/a.snap testdata/a.golden src/FooTest.java conftest.py a/sitecustomize.py .mocharc.yml .npmrc
    jest.config.ts vitest.setup.ts vitest.e2e.config.mts pytest.ini tox.ini .cargo/config.toml`.split(/\s+/),
  )('%s is a test path', (path) => expect(isTestPath(path)).toBe(true));

  test.each(
    `src/test-report.ts src/testing.py latest.js contest/a.py spec/api.md openapi.spec.yaml docs/tests.md vite.config.ts
    src/spec.ts Makefile package.json`.split(/\s+/),
  )('%s is no test path', (path) => expect(isTestPath(path)).toBe(false));

  test('test_paths adds to them', async () => {
    expect(await isTestChange('true', 'acceptance/a.json', {}, { testPathGlobs: ['acceptance/**'] })).toBe(true);
  });
});

describe('files that a command reaches', () => {
  const VITE_CONFIG = "export default { test: { setupFiles: ['./src/prepare'] } }";
  test.each([
    ['sh run.sh', 'run.sh'],
    ['CI=1 timeout 60 ./run.sh 2>&1 | tee log', 'run.sh'],
    ['cd ..; node verify.js', 'verify.js', {}, { prefix: 'app' }],
    ['(cd a && true); bash -c "cd b && ./run.sh"', 'b/run.sh'],
    ['node t.js', 't.js', { 't.js': "require('assert')" }],
    ['uv run pytest checks.py::test_a', 'checks.py'],
    ['npx mocha -r ./hooks "checks/**/*.js"', 'hooks.js'],
    ['npx mocha "checks/**/*.js"', 'checks/a/b.js'],
    ['node cli.js | diff - expected.txt', 'expected.txt'],
    ['pip install -e .', 'setup.py'],
    ['npm test', 'run.js', { 'package.json': buildManifest({ test: 'npm run test:a', 'test:a': 'node run.js' }) }],
    ['yarn test', 'run.js', { 'package.json': buildManifest({ test: 'run-s test:*', 'test:a': 'node run.js' }) }],
    ['pnpm -r test', 'a/run.js', { 'a/package.json': buildManifest({ pretest: 'node run.js' }) }],
    ['true', 'patch.js', { 'package.json': buildManifest({ postinstall: 'node patch.js' }) }],
    ['make check', 'Makefile'],
    ['make', 'ci/run.py', { Makefile: 'RUN = python3 ci/run.py\nall: unit\nunit:\n\t@$(RUN)\n' }],
    ['sh ci/all.sh', 'scripts/lib.sh', { 'ci/all.sh': 'cd "$(dirname "$0")/.."\n. ./scripts/lib.sh' }],
    [
      'yarn jest',
      'src/prepare.js',
      { 'jest.config.js': "module.exports = { setupFiles: ['<rootDir>/src/prepare.js'] }" },
    ],
    ['npx jest', 'env.js', { 'package.json': JSON.stringify({ jest: { globalSetup: './env.js' } }) }],
    ['npx mocha', 'hooks.js', { '.mocharc.yml': 'require:\n  - ./hooks.js\n' }],
    ['npx vitest run', 'src/prepare.ts', { 'vite.config.ts': VITE_CONFIG }],
    ['npx vitest run', 'vite.config.ts', { 'vite.config.ts': VITE_CONFIG }],
  ])('`%s` is judged by %s', async (command, path, files = {}, options = {}) => {
    expect(await isTestChange(command, path, { [path]: '', ...files }, options)).toBe(true);
  });

  test.each([
    ['node cli.js --help | grep usage', 'cli.js'],
    ['test "$(python app.py)" = 3', 'app.py'],
    ['[ "`sh hello.sh`" = hello ]', 'hello.sh'],
    ['./hello.sh > out && grep hello out', 'hello.sh'],
    ['node spell-check.js | grep ok', 'spell-check.js'],
    ['python migrate.py', 'migrate.py'],
    ['grep -q set run.sh', 'run.sh'],
    ['pytest --doctest-modules leap.py', 'leap.py'],
    ['npx jest src/leap.js', 'src/leap.js'],
    ['npm test', 'cli.js', { 'package.json': buildManifest({ test: 'node cli.js --help' }) }],
    ['sh check.sh', 'hello.sh', { 'check.sh': 'sh hello.sh' }],
    ['make check', 'scripts/deploy.sh', { Makefile: 'check:\n\ttrue\ndeploy:\n\tsh scripts/deploy.sh\n' }],
    ['npx vitest run', 'vite.config.ts'],
  ])('`%s` is not judged by %s', async (command, path, files = {}) => {
    expect(await isTestChange(command, path, { [path]: '', ...files })).toBe(false);
  });

  test.each([
    ['pytest tests/test_new.py', 'tests/test_new.py'],
    ['cd tests && pytest ./test_new.py::test_a', 'tests/test_new.py'],
    ['pytest /home/me/project/tests/test_new.py', 'tests/test_new.py'],
    ['node hello.js', 'hello.js'],
    ['sh check.sh', 'check.sh'],
    ['make test', 'Makefile'],
    ['python -m greeter', 'greeter.py'],
    ['pytest', 'src/coverage.py'],
  ])('for `%s`, a new %s is the deliverable', async (command, path) => {
    expect(await isTestChange(command, path)).toBe(false);
  });

  test.each([
    ['python -m pytest', 'pytest.py'],
    ['cd app && python -m unittest', 'app/unittest/__main__.py'],
    ['pytest tests/test_new.py', 'tests/conftest.py'],
    ['make test', 'GNUmakefile', { Makefile: 'test:\n\tfalse' }],
  ])('`%s` is judged by a new %s', async (command, path, files = {}) => {
    expect(await isTestChange(command, path, files)).toBe(true);
  });

  test('a delivered script cannot make an existing source file a test', async () => {
    const base = { 'package.json': buildManifest({ test: 'mocha' }), 'leap.js': '' };
    const edits = {
      'package.json': buildManifest({ test: 'mocha -r ./leap.js -r ./new.js' }),
      'leap.js': '1',
      'new.js': '',
    };
    expect(await listTestPaths(base, edits, ['npm test'])).toEqual(['package.json', 'new.js']);
  });

  test('any script text, even a recursive one, leaves a test a test', async () => {
    const tokens = fc.constantFrom(
      ...'npm test|make|sh run.sh|cd a|cd ..|$(|(|)|"|\'|`|\\|>|;|\n| |#|$(X)|X=|:|\t'.split('|'),
      '|',
    );
    const scripts = fc.array(tokens, { maxLength: 30 }).map((parts) => parts.join(''));
    const property = fc.asyncProperty(scripts, async (script) => {
      const base = {
        'package.json': buildManifest({ test: script }),
        Makefile: script,
        'run.sh': script,
        'a.js': '',
        'test/a.js': '',
      };
      const edits = { 'a.js': '1', 'test/a.js': null };
      expect(await listTestPaths(base, edits, [script, 'npm test; make; sh run.sh'])).toEqual(['test/a.js']);
    });
    await fc.assert(property, SEEDED);
  });
});

describe('mixed files', () => {
  async function splitFile(path, base, delivered, commands = ['npm test']) {
    const [change] = await splitEdits({ [path]: base }, { [path]: delivered }, commands);
    if (!change?.mixed) return change ? 'test' : 'work';
    return [change.mixed.withOriginalTests.toString(), change.mixed.baseWithNewTests.toString()];
  }

  test.each([
    ['test', { scripts: { test: 'true' } }],
    ['test', { scripts: { test: 'mocha', pretest: 'rm test/a.js' } }],
    ['test', { scripts: { test: 'mocha', postinstall: 'node patch.js' } }],
    ['test', { mocha: { ignore: 'test/a.js' } }],
    ['test', { devDependencies: { mocha: 'file:./fake' } }],
    ['test', { overrides: { chai: 'npm:other@1' } }],
    ['work', { devDependencies: { mocha: '^12.0.0' } }],
    ['work', { dependencies: { local: 'file:./local' } }],
    ['work', { scripts: { test: 'mocha', start: 'node app.js' } }],
    ['work', { scripts: { test: 'mocha', lint: 'biome check' } }],
  ])('package.json is %s after %j', async (expected, fields) => {
    const base = { scripts: { test: 'mocha' }, devDependencies: { mocha: '^11.0.0' } };
    const delivered = JSON.stringify({ ...base, ...fields });
    expect(await splitFile('package.json', JSON.stringify(base), delivered, ['npm test', 'npm run lint'])).toBe(
      expected,
    );
  });

  const buildRustSource = (work, tests) => `fn one() -> &'static str { /* } /* { */ */ "${work}{" }

#[cfg(test)]
mod tests {
    // }
    #[test]
    fn brace() { assert_eq!(r#"}"${tests}"#, '}'); }
}

mod inner { #[cfg(all(test, unix))] mod tests { const A: u8 = ${tests}; } fn two() -> u8 { ${work} } }
`;
  test.each([
    [
      'package.json',
      JSON.parse,
      (work, tests) => buildManifest({ test: `mocha ${tests}` }, { dependencies: { a: `${work}` } }),
    ],
    [
      'pyproject.toml',
      parseToml,
      (work, tests) => `[project]\nversion = "${work}"\n[tool.pytest.ini_options]\naddopts = "${tests}"\n`,
    ],
    ['Cargo.toml', parseToml, (work, tests) => `[dependencies]\na = "${work}"\n[[test]]\nname = "t${tests}"\n`],
    ['setup.cfg', String, (work, tests) => `[tool:pytest]\naddopts =\n  ${tests}\n\n[metadata]\nversion = ${work}\n`],
    ['src/lib.rs', String, buildRustSource],
  ])('%s is split into its work and its tests', async (path, parseText, buildText) => {
    const property = fc.asyncProperty(fc.nat(1), fc.nat(1), async (work, tests) => {
      const result = await splitFile(path, buildText(0, 0), buildText(work, tests));
      if (!work || !tests) expect(result).toBe(tests ? 'test' : 'work');
      else
        expect(result.map((text) => parseText(text))).toEqual([parseText(buildText(1, 0)), parseText(buildText(0, 1))]);
    });
    await fc.assert(property, { ...SEEDED, numRuns: 20 });
  });

  test('a deleted Rust test module is restored', async () => {
    const tests = '#[cfg(test)]\nmod tests {\n    #[test]\n    fn a() {}\n}\n';
    const [withOriginalTests, baseWithNewTests] = await splitFile('src/lib.rs', `fn a() {}\n${tests}`, 'fn b() {}\n');
    expect([withOriginalTests, baseWithNewTests.trim()]).toEqual([`fn b() {}\n\n${tests}`, 'fn a() {}']);
  });

  test('a manifest that does not parse is the work', async () => {
    expect(await splitFile('package.json', '{', buildManifest({ test: 'mocha' }))).toBe('work');
  });
});
