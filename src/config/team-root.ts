import { randomBytes } from 'node:crypto';
import {
  chmodSync,
  existsSync,
  mkdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { getErrorMessage, ServiceError } from '../common/errors.ts';
import { PASSCODE_PREFIX } from '../common/redaction.ts';
import { getStateFilePaths, isWorkerRoot, locateRoot, type RootPaths } from './root-paths.ts';

// Keeps lock connections reachable, because garbage collection would close them and release their locks.
const heldLocks = new Set<Database.Database>();

const DEFAULT_IN_USE_HINT = 'Stop it, or give this one its own XMESH_TEAM_ROOT and XMESH_PORT.';

/** A team root whose exclusive lock this process holds. */
export interface LockedTeamRoot extends RootPaths {
  /** Null on a worker, which has no passcodes. */
  passcodes: { operator: string; agent: string } | null;
  /** The random id in the `team` file. */
  team: string;
  writeUrlFile(url: string): void;
  removeUrlFile(): void;
  /** Releases the lock. */
  release(): void;
}

/** Creates the team root if it is missing, and acquires its exclusive lock. */
export function lockTeamRoot(
  env: NodeJS.ProcessEnv,
  role: 'desk' | 'worker',
  inUseHint = DEFAULT_IN_USE_HINT,
): LockedTeamRoot {
  const rootPaths = locateRoot(env);
  const state = ensurePrivateDirectory(rootPaths.state);
  const files = getStateFilePaths(state);
  if (role === 'worker' && existsSync(files.passcode)) {
    throw new ServiceError(
      'conflict',
      'root-of-a-desk',
      `${state} holds an operator's passcode, which a worker must not have.`,
      'Give the worker a XMESH_TEAM_ROOT of its own.',
    );
  }
  if (role === 'desk' && isWorkerRoot(env)) {
    const hint = 'Run `xmesh worker` here, or give this one another XMESH_TEAM_ROOT.';
    throw new ServiceError('conflict', 'worker-root', `${state} is a worker's root.`, hint);
  }
  const participants = ensurePrivateDirectory(rootPaths.participants);
  const missions = ensurePrivateDirectory(rootPaths.missions);
  const releaseLock = acquireFileLock(state, inUseHint);
  try {
    chmodSync(state, 0o700);
    const loadPasscode = (file: string) => readOrCreateFile(file, PASSCODE_PREFIX + randomBytes(20).toString('hex'));
    return {
      state,
      participants,
      missions,
      files,
      passcodes:
        role === 'desk' ? { operator: loadPasscode(files.passcode), agent: loadPasscode(files.agentPasscode) } : null,
      // Written after the passcodes, so an interrupted first start is not mistaken for a worker's root.
      team: readOrCreateFile(files.team, randomBytes(6).toString('hex')),
      writeUrlFile: (url: string) => writeFileAtomically(files.url, url),
      removeUrlFile: () => rmSync(files.url, { force: true }),
      release: releaseLock,
    };
  } catch (error) {
    releaseLock();
    throw createUnusableRootError(state, error);
  }
}

const createUnusableRootError = (path: string, error: unknown) =>
  new ServiceError(
    'unavailable',
    'root-unusable',
    `Cannot store state in ${path}: ${getErrorMessage(error)}`,
    'Set XMESH_TEAM_ROOT to a directory that this user can write to.',
    { cause: error },
  );

function ensurePrivateDirectory(path: string): string {
  try {
    mkdirSync(path, { recursive: true, mode: 0o700 });
    return realpathSync(path);
  } catch (error) {
    throw createUnusableRootError(path, error);
  }
}

/**
 * Node has no file lock API. SQLite takes a kernel lock, which ends with the process and is not copied with the root.
 */
function acquireFileLock(state: string, inUseHint: string): () => void {
  let database: Database.Database | undefined;
  const releaseLock = () => {
    if (database) heldLocks.delete(database.close());
  };
  try {
    database = new Database(join(state, 'lock'), { timeout: 0 });
    heldLocks.add(database);
    database.exec('PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE');
    return releaseLock;
  } catch (error) {
    releaseLock();
    if (!(error instanceof Database.SqliteError && error.code === 'SQLITE_BUSY'))
      throw createUnusableRootError(state, error);
    throw new ServiceError('conflict', 'root-in-use', `Another xmesh is already running on ${state}.`, inUseHint, {
      cause: error,
    });
  }
}

function readOrCreateFile(file: string, initialValue: string): string {
  const storedValue = existsSync(file) ? readFileSync(file, 'utf8').trim() : '';
  if (!storedValue) writeFileAtomically(file, initialValue);
  chmodSync(file, 0o600);
  return storedValue || initialValue;
}

function writeFileAtomically(file: string, line: string): void {
  writeFileSync(`${file}.new`, `${line}\n`, { mode: 0o600, flush: true });
  renameSync(`${file}.new`, file);
}
