import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const COMMITTED_FILES = {
  '.gitignore': '.env\nnode_modules/\n',
  'app.txt': 'committed\n',
  'obsolete.txt': 'obsolete\n',
  'lib/unchanged.txt': 'unchanged\n',
};

/** A checkout at the time of an offer: one modified, one staged, one untracked and two ignored files. */
export const DIRTY_FILES = {
  ...COMMITTED_FILES,
  'app.txt': 'committed\nuncommitted\n',
  'staged.txt': 'staged\n',
  'untracked.txt': 'untracked\n',
  '.env': 'MODE=original\n',
  'node_modules/dependency/index.js': 'dependency\n',
};

const GIT_ENVIRONMENT = { PATH: process.env.PATH, GIT_CONFIG_GLOBAL: '/dev/null', GIT_CONFIG_NOSYSTEM: '1' };
const GIT_IDENTITY = ['-c', 'user.name=Fixture', '-c', 'user.email=fixture@example.com'];

const runGit = (cwd, ...args) =>
  execFileSync('git', [...GIT_IDENTITY, ...args], { cwd, env: GIT_ENVIRONMENT, encoding: 'utf8' });

function writeFiles(directory, files) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, path)), { recursive: true });
    writeFileSync(join(directory, path), content);
  }
}

export function createDirtyCheckout(directory) {
  writeFiles(directory, COMMITTED_FILES);
  runGit(directory, 'init', '--quiet', '--template=', '--initial-branch=main');
  runGit(directory, 'add', '.');
  runGit(directory, 'commit', '--quiet', '--message=Initial commit');
  writeFiles(directory, DIRTY_FILES);
  runGit(directory, 'add', 'staged.txt');
  return directory;
}

/** The content of every file outside `.git`, by relative path. */
export function readWorkingFiles(directory) {
  const paths = readdirSync(directory, { recursive: true }).filter(
    (path) => !path.startsWith('.git/') && statSync(join(directory, path)).isFile(),
  );
  return Object.fromEntries(paths.map((path) => [path, readFileSync(join(directory, path), 'utf8')]));
}
