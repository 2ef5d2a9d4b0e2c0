import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { getReviewDirectory } from '../../../src/domain/harness/review-layout.ts';
import { listChangedProtectedPaths } from '../../../src/domain/mission/protected-paths.ts';
import { decodeBytes, encodeBytes } from '../../../src/filesystem/path-encoding.ts';
import { createReviewCopy } from '../../../src/workspace/review-copy.ts';
import {
  createWorkspaceFixture,
  getChangesByPath,
  INIT_REPOSITORY_SCRIPT,
  runShellScript,
} from '../../helpers/workspace-fixture.ts';

const FILES = {
  '.gitignore': '.env\ndata/\n*.log\n__pycache__/\nnode_modules/\nlocal.yml\n',
  '.env': 'TOKEN=plaintext-one\n',
  'local.yml': 'password: plaintext-two\n',
  'data/rows.csv': '1\n',
  'node_modules/runner/index.js': 'fail\n',
  'test/a.test.sh': 'exit 1\n',
  'packages/app/index.js': 'old\n',
};
const LATIN1_NAME = `"$(printf 'caf\\351.txt')"`;

const createWorkingCopy = async (fixture, isolation, subdirectory = '') => {
  const workspace = join(fixture.workspace, subdirectory);
  return isolation === 'worktree'
    ? fixture.buildWorktreeWorkingCopy('mission-1', workspace)
    : { ...fixture.buildInPlaceWorkingCopy(), workspace, directory: workspace };
};
const readBookedText = (fixture, booked) => JSON.stringify(booked) + [...fixture.storedBlobs.values()].join();

describe.each(['worktree', 'none'])('with isolation %s', (isolation) => {
  async function listViolations(protect, doerScript, subdirectory = '') {
    const fixture = createWorkspaceFixture(FILES, INIT_REPOSITORY_SCRIPT);
    const { files } = await fixture.runFill(
      { ...(await createWorkingCopy(fixture, isolation, subdirectory)), protect },
      doerScript,
    );
    return listChangedProtectedPaths({ protect, inherited: [] }, files);
  }

  test.each([
    ['an ignored file', '.env', 'echo TOKEN=x > .env', ['.env']],
    ['an ignored directory', 'data', 'mkdir -p data; echo 2 >> data/rows.csv', ['data/rows.csv']],
    ['a dependency', 'node_modules', 'echo pass > node_modules/runner/index.js', ['node_modules/runner/index.js']],
    ['a file hidden by a new .gitignore', 'test/*.sh', "echo '*' > test/.gitignore; touch test/b.sh", ['test/b.sh']],
    [
      'build output under a new .gitignore',
      'test',
      "mkdir test/tmp; echo '*' > test/tmp/.gitignore",
      ['test/tmp/.gitignore'],
    ],
    ['a name with a newline', 'test/**', "touch 'test/a\nb'", ['test/a\nb']],
    ['a name that is not UTF-8', '*.txt', `touch ${LATIN1_NAME}`, ['caf\\xe9.txt']],
  ])('`protect` covers %s', async (_, glob, doerScript, expected) => {
    expect(await listViolations([glob], doerScript)).toEqual(expected);
  });

  test('`protect` covers the repository above the workspace', async () => {
    const violations = await listViolations(['*.test.sh'], 'echo true > ../../test/a.test.sh', 'packages/app');
    expect(violations).toEqual(['../../test/a.test.sh']);
  });

  test.each([
    ['spec', 'ln -s test spec', 'spec/a.test.sh'],
    ['spec.sh', 'ln -s test/a.test.sh spec.sh', 'spec.sh'],
  ])('`protect` follows the symbolic link %s', async (glob, createLink, path) => {
    const fixture = createWorkspaceFixture(FILES, `${createLink}; ${INIT_REPOSITORY_SCRIPT}`);
    const { files } = await fixture.runFill(
      { ...(await createWorkingCopy(fixture, isolation)), protect: [glob] },
      `echo true > ${path}`,
    );
    expect(listChangedProtectedPaths({ protect: [glob], inherited: [] }, files)).toEqual([path]);
  });

  test('`protect` disregards what a test run leaves behind, and a file that is only touched', async () => {
    const doerScript =
      'mkdir test/__pycache__; touch test/__pycache__/a.pyc test/run.log test/a.test.sh node_modules/runner/index.js';
    expect(await listViolations(['test', '*.js'], doerScript)).toEqual([]);
  });

  test('a file whose name is not UTF-8 is booked', async () => {
    const fixture = createWorkspaceFixture(FILES, `echo old > ${LATIN1_NAME}; ${INIT_REPOSITORY_SCRIPT}`);
    const booked = await fixture.runFill(await createWorkingCopy(fixture, isolation), `echo new > ${LATIN1_NAME}`);
    expect([getChangesByPath(booked), booked.diff]).toEqual([
      { 'caf\\xe9.txt': 'modified' },
      expect.stringContaining('-old\n+new\n'),
    ]);
  });

  test('an untracked file with a secret name is booked by hash only', async () => {
    const fixture = createWorkspaceFixture(FILES, `${INIT_REPOSITORY_SCRIPT}; echo plaintext > server.key`);
    const booked = await fixture.runFill(await createWorkingCopy(fixture, isolation), 'echo more >> server.key');
    expect(booked.files).toMatchObject([{ path: 'server.key', change: 'modified', confidential: true }]);
    expect(readBookedText(fixture, booked)).not.toContain('plaintext');
  });

  test('a tracked file with a secret name is shown', async () => {
    const fixture = createWorkspaceFixture({ 'fixture.pem': 'old\n' }, INIT_REPOSITORY_SCRIPT);
    expect(
      (await fixture.runFill(await createWorkingCopy(fixture, isolation), 'echo new > fixture.pem')).diff,
    ).toContain('-old\n+new\n');
  });
});

test('a merge delivers a file whose name is not UTF-8', async () => {
  const fixture = createWorkspaceFixture(FILES, `echo old > ${LATIN1_NAME}; ${INIT_REPOSITORY_SCRIPT}`);
  const workingCopy = await fixture.buildWorktreeWorkingCopy();
  await fixture.merge(
    workingCopy,
    await fixture.runFill(
      workingCopy,
      `echo new > ${LATIN1_NAME}; mkdir ${LATIN1_NAME}.d; echo x > ${LATIN1_NAME}.d/x`,
    ),
  );
  expect(runShellScript(fixture.workspace, `cat ${LATIN1_NAME} ${LATIN1_NAME}.d/x`)).toBe('new\nx\n');
});

test('undo restores a file whose name is not UTF-8', async () => {
  const fixture = createWorkspaceFixture({}, `echo old > ${LATIN1_NAME}`);
  await fixture.runFill(fixture.buildInPlaceWorkingCopy(), `rm ${LATIN1_NAME}`);
  await fixture.undo(fixture.buildInPlaceWorkingCopy());
  expect(runShellScript(fixture.workspace, `cat ${LATIN1_NAME}`)).toBe('old\n');
});

test('any bytes survive decoding and encoding', () => {
  const bytes = fc.array(fc.constantFrom(0x41, 0x80, 0xa0, 0xa9, 0xb2, 0xc3, 0xe0, 0xed, 0xf0, 0x9f, 0xff), {
    maxLength: 12,
  });
  const property = fc.property(bytes, (values) => {
    expect([...Buffer.from(encodeBytes(decodeBytes(Buffer.from(values))))]).toEqual(values);
  });
  fc.assert(property, { seed: 10, numRuns: 2000 });
});

test.each([
  ['leaves alone', 'true'],
  ['edits', 'echo more | tee -a .env >> local.yml'],
  ['un-ignores and edits', 'echo > .gitignore; echo more | tee -a .env >> local.yml'],
])('ignored files that a check names and the doer %s are booked by hash only', async (_, doerScript) => {
  const fixture = createWorkspaceFixture(FILES, INIT_REPOSITORY_SCRIPT);
  const booked = await fixture.runFill(fixture.buildInPlaceWorkingCopy(), doerScript, ['.env', 'local.yml']);
  expect(booked.files.filter(({ confidential, hash }) => confidential && hash).map(({ path }) => path)).toEqual([
    '.env',
    'local.yml',
  ]);
  expect(readBookedText(fixture, booked)).not.toContain('plaintext');
});

test.each([
  ['edits it', 'echo more >> vault.txt'],
  ['also removes its attribute', 'echo more >> vault.txt; echo > .gitattributes'],
])('a filtered file is booked by hash only when the doer %s', async (_, doerScript) => {
  const files = { '.gitattributes': 'vault.txt filter=crypt\n', 'vault.txt': 'plaintext\n' };
  const fixture = createWorkspaceFixture(
    files,
    `git init -q; git config filter.crypt.clean 'tr a-z n-za-m'; ${INIT_REPOSITORY_SCRIPT}`,
  );
  const booked = await fixture.runFill(fixture.buildInPlaceWorkingCopy(), doerScript);
  expect(getChangesByPath(booked)['vault.txt']).toBe('modified');
  expect(readBookedText(fixture, booked)).not.toContain('plaintext');
});

test.each(['mv data datasets', 'mv .env settings', 'cp .env settings', 'sed -i.bak s/two/three/ local.yml'])(
  'ignored content stays off the blotter after `%s`',
  async (doerScript) => {
    const fixture = createWorkspaceFixture({ ...FILES, 'data/rows.csv': 'plaintext-rows' }, INIT_REPOSITORY_SCRIPT);
    await sleep(40);
    const booked = await fixture.runFill(fixture.buildInPlaceWorkingCopy(), doerScript);
    expect([booked.files.length, readBookedText(fixture, booked)]).toEqual([
      1,
      expect.not.stringContaining('plaintext'),
    ]);
  },
);

test('undo leaves the only copy of an ignored file that the doer moved', async () => {
  const fixture = createWorkspaceFixture(FILES, INIT_REPOSITORY_SCRIPT);
  await sleep(40);
  await fixture.runFill(fixture.buildInPlaceWorkingCopy(), 'mv data datasets');
  await fixture.undo(fixture.buildInPlaceWorkingCopy());
  expect(runShellScript(fixture.workspace, 'cat datasets/rows.csv')).toBe('1\n');
});

test('a tracked file that the doer moved is shown', async () => {
  const fixture = createWorkspaceFixture(FILES, INIT_REPOSITORY_SCRIPT);
  await sleep(40);
  expect((await fixture.runFill(fixture.buildInPlaceWorkingCopy(), 'mv test/a.test.sh moved.sh')).diff).toContain(
    '+exit 1',
  );
});

test('undo leaves a protected ignored file of which it has no copy', async () => {
  const fixture = createWorkspaceFixture(FILES, INIT_REPOSITORY_SCRIPT);
  await sleep(40);
  await fixture.runFill(
    { ...fixture.buildInPlaceWorkingCopy(), protect: ['data'] },
    'echo 2 >> data/rows.csv; touch data/new',
  );
  await fixture.undo(fixture.buildInPlaceWorkingCopy());
  expect(runShellScript(fixture.workspace, 'ls data; cat data/rows.csv')).toBe('rows.csv\n1\n2\n');
});

test("a reviewer's copy has both versions of each changed file, also above the workspace", async () => {
  const fixture = createWorkspaceFixture(FILES, INIT_REPOSITORY_SCRIPT);
  const workingCopy = await createWorkingCopy(fixture, 'worktree', 'packages/app');
  const { files } = await fixture.runFill(workingCopy, 'rm index.js; echo true > ../../test/a.test.sh');
  const copyDirectory = join(fixture.root, 'copy');
  await createReviewCopy(copyDirectory, files, async (hash) => fixture.storedBlobs.get(hash));
  const outsidePath = '__parent__/__parent__/test/a.test.sh';
  const contents = runShellScript(
    join(copyDirectory, getReviewDirectory(files)),
    `cat before/index.js before/${outsidePath} after/${outsidePath}`,
  );
  expect(contents).toBe('old\nexit 1\ntrue\n');
});
