import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { getErrorMessage, ServiceError } from '../../common/errors.ts';
import { sha256 } from '../../domain/events/hash-chain.ts';
import { CONFIG_FILE_NAME } from '../../domain/mission/repository-config.ts';
import { tryLstat } from '../../filesystem/file-operations.ts';
import { detectProjects } from '../../workspace/environment/ecosystems.ts';
import { formatConfigTemplate } from './config-template.ts';
import { PACKAGE_MANAGERS } from './package-managers.ts';
import { listRegistryHosts } from './registry-hosts.ts';

/** Writes `xmesh.toml` in `root`, and returns the hash of its text. Returns null if the file exists. */
export async function createConfigFile(root: string, env: NodeJS.ProcessEnv): Promise<string | null> {
  const path = join(root, CONFIG_FILE_NAME);
  if (tryLstat(path)) return null;
  const findings = detectProjects(root, '').map(async ({ name }) => {
    const { findTestCommand, registryQueries, mayRedirect = false } = PACKAGE_MANAGERS[name];
    const hosts = await listRegistryHosts(registryQueries, root, env);
    return { name, testCommand: findTestCommand(root), hosts, mayRedirect };
  });
  const text = formatConfigTemplate(await Promise.all(findings));
  try {
    writeFileSync(path, text, { flag: 'wx' });
  } catch (error) {
    const message = `Cannot write ${path}: ${getErrorMessage(error)}`;
    throw new ServiceError('invalid', 'bad-file', message, undefined, { cause: error });
  }
  return sha256(text);
}
