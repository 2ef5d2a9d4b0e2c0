import { mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { SCRIPTED_MIND_SETTINGS, waitUntil } from '../service/xmesh.ts';

// An audit log that the scripted minds append to independently of xmesh. A file lock is held until the last process
// that inherited its descriptor exits, so the locks also detect a doer's orphaned children.

const IDLE_TIMEOUT_MS = 4000;
const LOG_FILE_NAME = 'audit.log';
const DEFINE_AUDIT_SCRIPT = `audit() { echo "$1 $XMESH_MISSION" >> "$AUDIT_DIRECTORY/${LOG_FILE_NAME}"; }`;
const ACQUIRE_LOCKS_SCRIPT = `exec 9> "$AUDIT_DIRECTORY/$XMESH_MISSION.lock" 8< .
flock -n 9 || audit two-doers; flock -n 8 || audit two-in-workspace`;

/** Builds the settings for scripted minds that write their audit log in `directory`. */
export const buildAuditedMindSettings = (directory) => ({
  AUDIT_DIRECTORY: directory,
  XMESH_MIND_PATHS: directory,
  XMESH_MISSION_COMMAND: `${DEFINE_AUDIT_SCRIPT}; ${ACQUIRE_LOCKS_SCRIPT}; audit started; ${SCRIPTED_MIND_SETTINGS.XMESH_MISSION_COMMAND} && audit completed`,
  XMESH_MISSION_COMMAND_B: `${DEFINE_AUDIT_SCRIPT}; audit reviewed; ${SCRIPTED_MIND_SETTINGS.XMESH_MISSION_COMMAND_B}`,
});

/** Creates an empty audit log in `directory`, and returns a function that reads a snapshot of it. */
export function createAuditLog(directory) {
  mkdirSync(directory, { recursive: true });
  writeFileSync(join(directory, LOG_FILE_NAME), '');
  return function readAuditLog() {
    const lineCounts = new Map();
    for (const line of readFileSync(join(directory, LOG_FILE_NAME), 'utf8').split('\n'))
      lineCounts.set(line, (lineCounts.get(line) ?? 0) + 1);
    return function countAuditEntries(action, missionKey) {
      return lineCounts.get(`${action} ${missionKey}`) ?? 0;
    };
  };
}

/** Waits until a mind appends to the audit log in `directory`, or for `IDLE_TIMEOUT_MS`. */
export function waitForAuditEntry(directory) {
  const getSize = () => statSync(join(directory, LOG_FILE_NAME)).size;
  const initialSize = getSize();
  return waitUntil(() => getSize() > initialSize, 'an audit log entry', IDLE_TIMEOUT_MS).catch(() => {
    // A timeout means that no mind is running, which is not an error.
  });
}
