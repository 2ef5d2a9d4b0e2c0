import { posix } from 'node:path';
import { INSTALL_SCRIPTS } from './invocations.ts';
import { resolvePath, resolveWorkingDirectories } from './working-directories.ts';

/** The files and package scripts that `commands` name themselves, as opposed to through a script. */
export function listNamedOperands(commands: readonly string[], prefix: string) {
  const paths = new Set<string>();
  const scriptNames = new Set<string>();
  for (const command of commands) {
    for (const { words, directory, invocation } of resolveWorkingDirectories(command, posix.join('.', prefix))) {
      for (const word of words) paths.add(resolvePath(directory, word.replace(/::.*/s, '')));
      if (invocation?.kind === 'file') paths.add(resolvePath(directory, invocation.path));
      if (invocation?.kind === 'package-script') for (const name of invocation.patterns) scriptNames.add(name);
    }
  }
  const absolutePaths = [...paths].filter((path) => path.startsWith('/'));
  return {
    hasPath: (path: string) => paths.has(path) || absolutePaths.some((absolute) => absolute.endsWith(`/${path}`)),
    hasScript: (name: string) => scriptNames.has(name) && !INSTALL_SCRIPTS.includes(name),
  };
}
