import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';
import { createRedactor } from '../../src/common/redaction.ts';
import { DEFAULT_REPOSITORY_CONFIG } from '../../src/domain/mission/repository-config.ts';
import { removeTree } from '../../src/filesystem/file-operations.ts';
import { openSandbox } from '../../src/sandbox/sandbox.ts';
import { createWorkingCopies } from '../../src/workspace/working-copies.ts';

export const FAKE_PROVIDER_KEY = 'sk-made-up-provider-key';

const disabledSandbox = await openSandbox({ enabled: false, stateTrees: [], env: process.env });

/** By default, the environment of a user's own tree, with no settings and no sandbox. */
export const buildTestEnvironmentRequest = ({ sandbox = disabledSandbox, config = {}, ...overrides } = {}) => ({
  config: { ...DEFAULT_REPOSITORY_CONFIG, ...config },
  capabilities: [],
  hasRunChecks: false,
  isUserTree: true,
  ancestors: [],
  commandOptions: { sandbox, timeoutMs: 50_000, redact: (text) => text, tag: 'workspace-test' },
  ...overrides,
});

export const runShellScript = (cwd, script) =>
  execFileSync('sh', ['-ec', script], {
    cwd,
    encoding: 'utf8',
    stdio: 'pipe',
    env: {
      PATH: process.env.PATH,
      GIT_CONFIG_NOSYSTEM: '1',
      GIT_AUTHOR_NAME: 'test',
      GIT_AUTHOR_EMAIL: 'test@localhost',
      GIT_COMMITTER_NAME: 'test',
      GIT_COMMITTER_EMAIL: 'test@localhost',
    },
  });

export function writeFiles(directory, files) {
  for (const [path, content] of Object.entries(files)) {
    fs.mkdirSync(dirname(join(directory, path)), { recursive: true });
    fs.writeFileSync(join(directory, path), content);
  }
}

/** Returns the mode and content of every entry under `directory`, recursively, except `.git`. */
export function readDirectoryTree(directory) {
  const names = fs.readdirSync(directory).filter((name) => name !== '.git');
  return Object.fromEntries(
    names.map((name) => {
      const path = join(directory, name);
      const stats = fs.lstatSync(path);
      if (stats.isSymbolicLink()) return [name, `-> ${fs.readlinkSync(path)}`];
      return [name, [stats.mode, stats.isDirectory() ? readDirectoryTree(path) : fs.readFileSync(path, 'latin1')]];
    }),
  );
}

export const getChangesByPath = ({ files }) => Object.fromEntries(files.map((file) => [file.path, file.change]));

/** Creates a temporary workspace with `files`, runs `script` in it, and opens a working-copy store beside it. */
export function createWorkspaceFixture(files = {}, script = '') {
  const root = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), 'xmesh-sites-')));
  onTestFinished(() => removeTree(root));
  const workspace = join(root, 'workspace');
  const store = join(root, 'store');
  fs.mkdirSync(workspace);
  writeFiles(workspace, files);
  if (script) runShellScript(workspace, script);
  const openWorkingCopies = () =>
    createWorkingCopies({
      storeDirectory: store,
      scratchDirectory: join(root, 'scratch'),
      layersDirectory: join(root, 'layers'),
      redact: createRedactor([FAKE_PROVIDER_KEY]),
    });
  const recordedEvents = [];
  const recordingOptions = {
    by: 'operator',
    recordEvent: async (event) => {
      recordedEvents.push(event);
    },
  };
  const fixture = {
    root,
    workspace,
    store,
    workingCopies: openWorkingCopies(),
    storedBlobs: new Map(),
    recordedEvents,
    restart() {
      fixture.workingCopies = openWorkingCopies();
    },
    collect: (workingCopy, checkedPaths = []) =>
      fixture.workingCopies.collectChanges(workingCopy, {
        checked: checkedPaths,
        protect: workingCopy.protect,
        storeBlob: async (hash, content) => {
          fixture.storedBlobs.set(hash, content);
        },
      }),
    buildInPlaceWorkingCopy: (key = 'mission-1') => ({ key, workspace, directory: workspace, isolation: 'none' }),
    buildWorktreeWorkingCopy: async (key = 'mission-1', sourceWorkspace = workspace) => ({
      key,
      workspace: sourceWorkspace,
      directory: join(root, 'missions', key),
      isolation: 'worktree',
      base: await fixture.workingCopies.captureBase(sourceWorkspace, key),
    }),
    prepare: (workingCopy, trackedPaths = { checked: [] }, request = buildTestEnvironmentRequest()) =>
      fixture.workingCopies.prepareWorkingCopy(workingCopy, trackedPaths, request),
    async runFill(workingCopy, script, checkedPaths = []) {
      const prepared = await fixture.prepare(workingCopy, {
        checked: checkedPaths,
        protect: workingCopy.protect,
      });
      runShellScript(prepared.cwd, script);
      return fixture.collect(workingCopy, checkedPaths);
    },
    merge: (workingCopy, { commit }, verify = async () => {}) =>
      fixture.workingCopies.mergeChanges({
        ...workingCopy,
        commit,
        verify: (tree) =>
          fixture.workingCopies.withTrialWorktree(
            tree,
            { request: buildTestEnvironmentRequest(), checkedPaths: [] },
            ({ directory }) => verify(directory),
          ),
        ...recordingOptions,
      }),
    undo: (workingCopy) => fixture.workingCopies.undoChanges(workingCopy, recordingOptions),
    recover: () => fixture.workingCopies.recoverTransactions(recordingOptions.recordEvent),
  };
  return fixture;
}

export const isLfsMissing =
  !process.env.CI && !process.env.PATH.split(':').some((directory) => fs.existsSync(join(directory, 'git-lfs')));

export const INIT_REPOSITORY_SCRIPT = 'git init -q -b main; git add -A; git commit -qm start';

/** Builds a shell script that sets a repository's hooks and config so that git touches `marker` if it runs any of them. */
export const buildGitHookMarkerScript = (marker) => `
  common=$(git rev-parse --git-common-dir); mkdir -p $common/hooks $common/info
  printf '#!/bin/sh\\ntouch ${marker}\\ncat\\n' > ${marker}.sh; chmod +x ${marker}.sh
  for hook in post-checkout reference-transaction post-index-change pre-commit; do cp ${marker}.sh $common/hooks/$hook; done
  echo '* filter=planted merge=planted diff=planted' > $common/info/attributes
  for key in filter.planted.clean filter.planted.smudge merge.planted.driver diff.planted.textconv gpg.program core.fsmonitor
  do git config $key ${marker}.sh; done
  git config commit.gpgSign true`;
