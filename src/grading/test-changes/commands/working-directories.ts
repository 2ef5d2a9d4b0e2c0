import { posix } from 'node:path';
import { parseInvocation } from './invocations.ts';
import { parseShellCommands } from './shell-commands.ts';

/** Stands for the tree's root in a script's text. */
export const ROOT_VARIABLE = '$XMESH_TREE';

/** Resolves `path` as written in `directory`. A leading variable, as in `$ROOT/check.sh`, is taken for `directory`. */
export function resolvePath(directory: string, path: string): string {
  if (path.startsWith(`${ROOT_VARIABLE}/`)) return posix.join('.', path.slice(ROOT_VARIABLE.length));
  return path.startsWith('/') ? path : posix.join(directory, path.replace(/^\$\{?\w+\}?(\/|$)/, './'));
}

/** The commands of `script`, each with what it starts and the directory that the `cd` commands before it lead to. */
export function resolveWorkingDirectories(script: string, initialDirectory: string) {
  const directoriesBySubshell = new Map<number | undefined, string>();
  return parseShellCommands(script).map(({ words, isOutputRead, subshells }) => {
    const subshell = subshells.findLast((candidate) => directoriesBySubshell.has(candidate));
    const directory = directoriesBySubshell.get(subshell) ?? initialDirectory;
    const invocation = parseInvocation(words);
    // The tree's own absolute path is unknown here, and is the likeliest target of such a `cd`.
    if (invocation?.kind === 'cd' && !invocation.directory.startsWith('/')) {
      directoriesBySubshell.set(subshells.at(-1), resolvePath(directory, invocation.directory).replace(/\/$/, ''));
    }
    return { words, isOutputRead, directory, invocation };
  });
}
