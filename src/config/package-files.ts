import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { version } from '../../package.json';

/** Searches upwards, because this module's depth in the package differs between the source and the bundle. */
function findPackageRoot(directory: string): string {
  if (existsSync(join(directory, 'package.json'))) return directory;
  if (dirname(directory) === directory) throw new Error(`${import.meta.dirname} is not inside the xmesh package.`);
  return findPackageRoot(dirname(directory));
}

const root = findPackageRoot(import.meta.dirname);
// The build writes every chunk to one directory. When run from source, this module uses `dist/`.
const buildDirectory = import.meta.filename.endsWith('.ts') ? join(root, 'dist') : import.meta.dirname;

export const packageFiles = {
  root,
  resources: join(root, 'resources'),
  migrations: join(root, 'prisma'),
  workflowBundle: join(buildDirectory, 'workflows.js'),
  station: join(buildDirectory, 'station'),
  version,
};
