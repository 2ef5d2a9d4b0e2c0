import { dirname } from 'node:path';
import type { Environment } from '../mind-host.ts';

/** The paths that hold the socket of the session bus, which serves the keyring, and those of agents such as gpg-agent. */
export function listKeyringPaths(env: Environment): string[] {
  const busPath = /^unix:path=([^,;]+)/.exec(env.DBUS_SESSION_BUS_ADDRESS ?? '')?.[1];
  const runtimeDirectory = env.XDG_RUNTIME_DIR || [];
  return [runtimeDirectory, busPath && dirname(busPath) !== runtimeDirectory ? busPath : []].flat();
}
