import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';

const SCRIPT_DIRECTORIES = ['.', 'scripts', 'script', 'hack'];
const BUILD_SCRIPT_NAME = /^(GNUm|M|m)akefile$|^[Jj]ustfile$|\.(mk|sh)$/;
const MAX_SCRIPT_BYTES = 1_000_000;

function doBuildScriptsMention(directory: string, variableName: string): boolean {
  try {
    return readdirSync(directory, { withFileTypes: true }).some((entry) => {
      if (!entry.isFile() || !BUILD_SCRIPT_NAME.test(entry.name)) return false;
      const path = join(directory, entry.name);
      return statSync(path).size <= MAX_SCRIPT_BYTES && readFileSync(path).includes(variableName);
    });
  } catch {
    // The directory is absent or unreadable.
    return false;
  }
}

/**
 * The variables that make a runner print its tests. Only `go test` prints no count by default. Unlike `-v`, the flag
 * `-test.v` is ignored by every other go command. It comes first, so that the user's flags override it.
 */
export function getRunnerVariables(treeDirectory: string, inherited: NodeJS.ProcessEnv): Record<string, string> {
  // The variable would override a script's `GOFLAGS ?= -race`, and `go build $(GOFLAGS)` would reject the flag.
  const isUsedByScript = SCRIPT_DIRECTORIES.some((name) => doBuildScriptsMention(join(treeDirectory, name), 'GOFLAGS'));
  return isUsedByScript ? {} : { GOFLAGS: `-test.v ${inherited.GOFLAGS ?? ''}`.trim() };
}
