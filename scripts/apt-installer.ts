import { existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { machine } from 'node:os';
import { join } from 'node:path';
import { quoteShellWord } from '../src/cli/output/terminal.ts';
import { findTool, runInstaller, type ToolInstaller } from '../src/config/tools.ts';

/** Unpacks the distribution's own package, with the libraries that the system lacks. It needs no root. */
export const createAptInstaller =
  (packageName: string, program: string, env: NodeJS.ProcessEnv): ToolInstaller =>
  async (directory) => {
    if (!findTool('apt-get', env)) throw new Error('there is no apt-get on PATH');
    const [stateDirectory, filesDirectory] = [join(directory, 'apt'), join(directory, 'files')];
    for (const subdirectory of ['lists', 'archives'])
      mkdirSync(join(stateDirectory, subdirectory, 'partial'), { recursive: true });
    const settings = [
      `Dir::State::lists=${stateDirectory}/lists`,
      `Dir::Cache=${stateDirectory}`,
      'Debug::NoLocking=1',
    ];
    const runApt = (...args: string[]) =>
      runInstaller('apt-get', ['-qq', ...settings.flatMap((setting) => ['-o', setting]), ...args], env);
    await runApt('update');
    await runApt('install', '--download-only', '--reinstall', '--no-install-recommends', packageName);
    for (const archive of readdirSync(join(stateDirectory, 'archives')).filter((file) => file.endsWith('.deb'))) {
      await runInstaller('dpkg-deb', ['--extract', join(stateDirectory, 'archives', archive), filesDirectory], env);
    }
    rmSync(stateDirectory, { recursive: true });

    const programPath = join(filesDirectory, 'usr/bin', program);
    const libraries = ['usr/lib', 'lib']
      .map((libraryDirectory) => join(filesDirectory, libraryDirectory, `${machine()}-linux-gnu`))
      .filter(existsSync);
    if (libraries.length === 0) return programPath;
    const launcher = join(directory, program);
    const script = `#!/bin/sh\nLD_LIBRARY_PATH=${quoteShellWord(libraries.join(':'))} exec ${quoteShellWord(programPath)} "$@"\n`;
    writeFileSync(launcher, script, { mode: 0o755 });
    return launcher;
  };
