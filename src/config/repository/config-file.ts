import { closeSync, constants, fstatSync, lstatSync, openSync, readFileSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import { getErrorMessage, ServiceError } from '../../common/errors.ts';
import { isPathWithin } from '../../common/paths/containment.ts';
import { sha256 } from '../../domain/events/hash-chain.ts';
import { CONFIG_FILE_NAME } from '../../domain/mission/repository-config.ts';
import type { ConfigSettings } from './config-keys.ts';
import { type ConfigContext, parseConfigText } from './config-parser.ts';

const MAX_FILE_KIB = 64;

/** `hash` is the SHA-256 of the file's text, or null if there is no file. */
export type ConfigFile = { hash: string | null; settings: ConfigSettings };

function readRegularFile(path: string, { root, hiddenPaths }: ConfigContext): string {
  const target = realpathSync(path);
  if (!isPathWithin(root, target) || hiddenPaths.some((hidden) => isPathWithin(hidden, target))) {
    throw new Error('it is a symbolic link that leaves the repository');
  }
  // Without O_NONBLOCK, opening a FIFO blocks until it has a writer.
  const descriptor = openSync(target, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW);
  try {
    const stats = fstatSync(descriptor);
    if (!stats.isFile()) throw new Error('it is not a regular file');
    if (stats.size > MAX_FILE_KIB * 1024) throw new Error(`it has ${stats.size} bytes`);
    return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(descriptor));
  } finally {
    closeSync(descriptor);
  }
}

function readConfigText(context: ConfigContext): string | null {
  const path = join(context.root, CONFIG_FILE_NAME);
  try {
    return lstatSync(path, { throwIfNoEntry: false }) ? readRegularFile(path, context) : null;
  } catch (error) {
    const hint = `It must be a regular file in the repository, of at most ${MAX_FILE_KIB} KiB, saved as UTF-8.`;
    throw new ServiceError('invalid', 'bad-config', `Cannot read ${path}: ${getErrorMessage(error)}.`, hint, {
      cause: error,
    });
  }
}

/** Reads and validates the `xmesh.toml` in `context.root`. */
export function readConfigFile(context: ConfigContext): ConfigFile {
  const text = readConfigText(context);
  return text === null
    ? { hash: null, settings: {} }
    : { hash: sha256(text), settings: parseConfigText(text, context) };
}
