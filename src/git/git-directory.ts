import fs from 'node:fs';
import { join } from 'node:path';
import { encodeBytes } from '../filesystem/path-encoding.ts';
import type { Repository } from './git-runner.ts';
import { type GitConfigEntry, type GitSettings, isSparseCheckout } from './git-settings.ts';

export const SPARSE_PATTERNS_FILE = 'info/sparse-checkout';

export const getObjectDirectory = ({ commonDir }: Repository): string => join(commonDir, 'objects');

/** Every object directory that xmesh creates has the LFS objects of its pointers inside it. */
export const getPrivateLfsStorage = (objectDirectory: string): string => join(objectDirectory, 'lfs');

const quoteValue = (text: string): string => `"${text.replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n')}"`;

function formatSetting([name, value]: GitConfigEntry): string {
  const [section, ...subsectionParts] = name.split('.');
  const key = subsectionParts.pop();
  const subsection = subsectionParts.length > 0 ? ` ${quoteValue(subsectionParts.join('.'))}` : '';
  return `[${section}${subsection}]\n${key} = ${quoteValue(value)}\n`;
}

type GitDirectoryContent = {
  head: string;
  config: readonly GitConfigEntry[];
  /** Object directories to read besides the repository's. */
  alternates?: readonly string[];
};

/**
 * Creates a git directory that has no objects of its own. It reads those of `repository`, and has copies of its ignore
 * rules, attributes, sparse-checkout patterns and shallow boundary.
 */
export function initializeGitDirectory(
  { repository, settings }: { repository: Repository; settings: GitSettings },
  gitDirectory: string,
  { head, config, alternates = [] }: GitDirectoryContent,
): void {
  for (const directory of ['refs', 'info', 'objects/info'])
    fs.mkdirSync(join(gitDirectory, directory), { recursive: true });
  const entries: GitConfigEntry[] = [...config, ['lfs.storage', getPrivateLfsStorage('objects')]];
  const objectDirectories = [getObjectDirectory(repository), ...alternates];
  fs.writeFileSync(join(gitDirectory, 'HEAD'), `${head}\n`);
  fs.writeFileSync(join(gitDirectory, 'config'), encodeBytes(entries.map(formatSetting).join('')));
  fs.writeFileSync(join(gitDirectory, 'objects/info/alternates'), `${objectDirectories.join('\n')}\n`);
  const copyFile = (sourceDirectory: string, name: string) => {
    const source = join(sourceDirectory, name);
    if (fs.statSync(source, { throwIfNoEntry: false })?.isFile()) fs.copyFileSync(source, join(gitDirectory, name));
  };
  for (const name of ['info/exclude', 'info/attributes', 'shallow']) copyFile(repository.commonDir, name);
  if (isSparseCheckout(settings)) copyFile(repository.gitDir, SPARSE_PATTERNS_FILE);
}
