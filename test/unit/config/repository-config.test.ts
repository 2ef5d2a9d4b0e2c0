import { relative } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { compileWorkspaceGlobs } from '../../../src/common/paths/glob.ts';
import { createRedactor } from '../../../src/common/redaction.ts';
import { parseConfigText } from '../../../src/config/repository/config-parser.ts';
import { listSettingChanges, resolveSettings } from '../../../src/config/repository/trust-policy.ts';
import { toWorkspaceTerms } from '../../../src/domain/mission/configured-terms.ts';

const SECRET = 'sk-made-up-provider-key';
const context = {
  root: '/home/me/project',
  home: '/home/me',
  hiddenPaths: ['/home/me/.ssh', '/home/me/.config/gh'],
  redact: createRedactor([SECRET]),
};
const parseText = (text) => parseConfigText(text, context);

describe('accepted values', () => {
  test.each([
    ['\uFEFFsetup = "make deps"\r\nbuild = false\r\n', { setup: 'make deps', build: '' }],
    ['setup = ""\nbuild = ["make"]', { setup: '', build: 'make' }],
    ['checks = "npm test"', { checks: ['CHECK: run npm test'] }],
    [
      'checks = ["run npm test", "check: Run npm test", "bun test"]',
      { checks: ['CHECK: run npm test', 'CHECK: run bun test'] },
    ],
    ['checks = ["ruff check .", "CI=1 make"]', { checks: ['CHECK: run ruff check .', 'CHECK: run CI=1 make'] }],
    [
      'checks = """\nrun make\ncontains /home/me/project/a.md OK\n"""',
      { checks: ['CHECK: run make', 'CHECK: contains a.md OK'] },
    ],
    ['protect = ["test/", "/src/a.ts", "~/project/b"]', { protect: ['test', './src/a.ts', './b'] }],
    ['check_timeout = "10m"', { check_timeout: 600_000 }],
    ['check_timeout = "1 Hour 30 min"', { check_timeout: 5_400_000 }],
    ['check_timeout = 90', { check_timeout: 90_000 }],
    ['[env]\nPORT = 8080\nDEBUG = true\nRATE = 0.5', { env: { PORT: '8080', DEBUG: 'true', RATE: '0.5' } }],
    ['read_paths = ["~/data/", "../shared"]', { read_paths: ['~/data', '/home/me/shared'] }],
    [
      'allowed_hosts = ["HTTPS://me:pw@Mirror.Example/simple/", "mirror.example:443", "*.Example.org", "http://a.example:8080"]',
      { allowed_hosts: ['mirror.example', '*.example.org', 'a.example:8080'] },
    ],
    ['revisions = "2"', { revisions: 2 }],
    ['# nothing', {}],
  ])('%j', (text, expected) => {
    expect(parseText(text)).toEqual(expected);
  });
});

describe('refused values', () => {
  test.each([
    ['\nallowed-hosts = []', /line 2: .*allowed-hosts.* Did you mean allowed_hosts\?/],
    ['timeout = 5', /Did you mean check_timeout\?/],
    ['\n\n[nonsense]\na = 1', /line 3: nonsense is not a key. The keys are setup, /],
    ['\nsetup = npm ci', /line 2: invalid TOML/],
    ['setup = "npm\u00a0ci"', /invisible character U\+00A0/],
    ['setup =\u00a0"make"', /no-break space/],
    ['setup = “make”', /straight quotes/],
    ['setup = ["npm", "ci"]', /one command or several/],
    ['build = "false"', /remove the quotes/],
    [
      'checks = [\n  "make",\n  # why\n  "contians a.md OK",\n]',
      /line 4: checks\[1\] .* Did you mean "contains a.md OK"/,
    ],
    ['checks = "All tests pass"', /starts with none of/],
    ['checks = "cd a\\nmake"', /one script or several checks/],
    ['checks = "file ../a"', /outside the workspace/],
    ['protect = "a.txt, b.txt"', /one glob or several/],
    ['check_timeout = 600000', /in seconds/],
    ['check_timeout = "10 months"', /must be a duration/],
    ['[env]\nA = 1\nPYTHON = 3.10', /line 3: env.PYTHON 3.1 is not the text as written/],
    ['[env]\nsetup = "make"', /line 2: .* above that header/],
    ['env = { PATH = "bin:$PATH" }', /values are literal/],
    ['env.XMESH_SANDBOX = "off"', /is reserved/],
    ['env.HOME = "/x"', /is reserved/],
    ['env."A-B" = "x"', /invalid name/],
    ['env = ["A=b"]', /must be a table/],
    ['copy = "../.env"', /leaves the repository/],
    ['copy = "~/.ssh"', /leaves the repository/],
    ['copy = "/etc/passwd"', /leaves the repository/],
    ['copy = ".git/config"', /git's own directory/],
    ['read_paths = "~"', /would expose \/home\/me\/.ssh/],
    ['read_paths = "../.config"', /would expose \/home\/me\/.config\/gh/],
    ['read_paths = "/proc/1"', /would expose \/proc/],
    ['read_paths = "data"', /use copy/],
    ['allowed_hosts = "*"', /must be a host/],
    ['allowed_hosts = "a.example b.example"', /one host or several/],
    ['revisions = 6', /from 0 to 5/],
    [`protect = [${Array.from({ length: 101 }, (_, index) => `"f${index}"`)}]`, /more than 100 entries/],
  ])('%j', (text, expected) => {
    expect(() => parseText(text)).toThrow(expected);
  });

  test.each([SECRET, SECRET.replace('s', '\\u0073')])('a secret is refused and not quoted: %s', (spelling) => {
    expect(() => parseText(`revisions = "${spelling}"`)).toThrow(/^`xmesh.toml` contains a secret(?!.*made-up)/);
  });

  test('the error has the line of the bad entry, wherever it is', () => {
    const fillerLines = fc.array(fc.constantFrom('', '# copy = ["../x"]', '  "a",', '  """', '  "b", "c",'), {
      maxLength: 12,
    });
    const toEntries = (lines) => lines.map((line) => (line === '  """' ? '  """\nd""",' : line)).join('\n');
    const property = fc.property(
      fillerLines,
      fillerLines,
      fc.constantFrom('\n', '\r\n'),
      (before, after, lineBreak) => {
        const head = `setup = """\ncopy = 1\n"""\ncopy = [\n${toEntries(before)}\n`;
        const text = `${head}"../x",\n${toEntries(after)}\n]\n`.replaceAll('\n', lineBreak);
        expect(() => parseText(text)).toThrow(`line ${head.split('\n').length}: copy[`);
      },
    );
    fc.assert(property, { seed: 12, numRuns: 50 });
  });

  test('any value of any key is accepted or refused with a line', () => {
    const keys =
      'setup checks protect test_paths check_timeout env env.A copy read_paths allowed_hosts revisions'.split(' ');
    const property = fc.property(
      fc.constantFrom(...keys),
      fc.oneof(
        fc.json(),
        fc.string().map((text) => JSON.stringify(text)),
      ),
      (key, value) => {
        try {
          expect(parseText(`${key} = ${value}`)).toHaveProperty(key);
        } catch (error) {
          expect([error.code, error.message]).toEqual(['bad-config', expect.stringContaining('line 1: ')]);
        }
      },
    );
    fc.assert(property, { seed: 12, numRuns: 300 });
  });
});

describe('the trust policy', () => {
  const entries = fc.subarray(['a', 'b', 'c']);
  const settings = fc.record(
    {
      checks: entries,
      protect: entries,
      test_paths: entries,
      copy: entries,
      revisions: fc.nat(5),
      future_key: fc.record({ mode: entries }),
    },
    { requiredKeys: [] },
  );
  const assertForAllSettings = (assertRule) => fc.assert(fc.property(settings, settings, assertRule), { seed: 12 });

  test('a gated key, or one that the policy does not name, applies only as approved', () => {
    assertForAllSettings((current, approved) => {
      const resolved = resolveSettings(current, approved);
      for (const key of ['copy', 'revisions', 'future_key']) expect(resolved[key]).toEqual(approved[key]);
    });
  });

  test('checks, protections and test paths are those of the file and the approved ones', () => {
    assertForAllSettings((current, approved) => {
      for (const key of ['checks', 'protect', 'test_paths']) {
        const expected = new Set([...(current[key] ?? []), ...(approved[key] ?? [])]);
        expect(resolveSettings(current, approved)[key].toSorted()).toEqual([...expected].sort());
      }
    });
  });

  test('the changes convert the approved entries into the current ones', () => {
    assertForAllSettings((current, approved) => {
      const { added = [], removed = [] } =
        listSettingChanges(current, approved).find(({ key }) => key === 'copy') ?? {};
      const kept = (approved.copy ?? []).filter((entry) => !removed.includes(entry));
      expect([...kept, ...added].sort()).toEqual(current.copy ?? []);
    });
  });
});

test('a glob of the file protects the same files from every workspace', () => {
  const toPath = (...names) =>
    fc.array(fc.constantFrom(...names), { minLength: 1, maxLength: 3 }).map((parts) => parts.join('/'));
  const property = fc.property(
    toPath('a', 'b', '*', '**'),
    toPath('a', 'b'),
    toPath('a', 'b', 'c'),
    (glob, prefix, directory) => {
      const file = `${directory}/file`;
      const { protect } = toWorkspaceTerms({ protect: [`./${glob}`] }, '/root', `/root/${prefix}`);
      expect(compileWorkspaceGlobs(protect, prefix).matchesPath(relative(prefix, file))).toBe(
        compileWorkspaceGlobs([`./${glob}`], '').matchesPath(file),
      );
    },
  );
  fc.assert(property, { seed: 12 });
});
