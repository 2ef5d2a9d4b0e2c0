import fs from 'node:fs';
import { basename, join } from 'node:path';
import { getErrorMessage, ServiceError } from '../common/errors.ts';
import { quoteForShell } from '../common/text/shell-quote.ts';
import type { Checkout } from './checkout.ts';
import { type GitConfigEntry, getSettingValue, isSettingEnabled } from './git-settings.ts';

const SIGNING_TIMEOUT_MS = 20_000;
const SIGNING_KEY_SETTING = /^(user\.signingkey|gpg\.format)$/;
const SIGNING_PROGRAM_SETTING = /^gpg\.(.+\.)?(program|defaultkeycommand)$/;
const GNUPG_PROGRAM = /^gpg(2|sm)?$/;
/** With these, ssh-keygen fails where it would ask for a passphrase. */
const NO_PROMPT_VARIABLES = { SSH_ASKPASS: 'false', SSH_ASKPASS_REQUIRE: 'force' };

function getIdentityVariables({ settings, repository }: Checkout): Record<string, string> {
  const variables: Record<string, string> = {};
  for (const role of ['author', 'committer']) {
    for (const field of ['name', 'email']) {
      const name = `GIT_${role}_${field}`.toUpperCase();
      const value =
        process.env[name] ||
        getSettingValue(settings, `${role}.${field}`) ||
        getSettingValue(settings, `user.${field}`) ||
        (field === 'email' && process.env.EMAIL);
      if (!value) {
        const message = `xmesh cannot commit in ${repository.root}: the git setting user.${field} is not set.`;
        throw new ServiceError(
          'conflict',
          'no-git-identity',
          message,
          `Set it: git config --global user.${field} <${field}>`,
        );
      }
      variables[name] = value;
    }
  }
  return variables;
}

/** A program is taken only from the user's own config, since a doer may have written the repository's. */
function listSigningSettings({ settings, gitDirectory }: Checkout): GitConfigEntry[] {
  const programs = settings.trustedSettings.filter(([name]) => SIGNING_PROGRAM_SETTING.test(name));
  const keys = [...settings.trustedSettings, ...settings.repositorySettings].filter(([name]) =>
    SIGNING_KEY_SETTING.test(name),
  );
  const format = getSettingValue(settings, 'gpg.format') ?? 'openpgp';
  const programSetting = `gpg.${format}.program`;
  const program =
    programs.findLast(([name]) => name === programSetting || (format === 'openpgp' && name === 'gpg.program'))?.[1] ??
    (format === 'x509' ? 'gpgsm' : 'gpg');
  if (format === 'ssh' || !GNUPG_PROGRAM.test(basename(program))) return [...keys, ...programs];
  // Git passes no options to the program, and GnuPG needs these to fail where it would ask for a passphrase.
  const wrapperPath = join(gitDirectory, 'sign');
  const script = `#!/bin/sh\nexec ${quoteForShell(program)} --batch --no-tty --pinentry-mode error "$@"\n`;
  fs.writeFileSync(wrapperPath, script, { mode: 0o700 });
  return [...keys, [programSetting, wrapperPath]];
}

const toConfigVariables = (entries: readonly GitConfigEntry[]): Record<string, string> =>
  Object.fromEntries([
    ['GIT_CONFIG_COUNT', String(entries.length)],
    ...entries.flatMap(([name, value], index) => [
      [`GIT_CONFIG_KEY_${index}`, name],
      [`GIT_CONFIG_VALUE_${index}`, value],
    ]),
  ]);

/** Writes an unsaved commit with the user's identity, signed if `commit.gpgSign` is set. It never prompts. */
export async function commitAsUser(
  checkout: Checkout,
  { tree, parent, message }: { tree: string; parent: string | null; message: string },
): Promise<string> {
  const { git, settings, repository } = checkout;
  const identity = getIdentityVariables(checkout);
  const args = [...(parent ? ['-p', parent] : []), tree];
  const input = `${message.trimEnd()}\n`;
  if (!isSettingEnabled(settings, 'commit.gpgsign'))
    return (await git(['commit-tree', ...args], { input, variables: identity })).trim();
  const variables = { ...identity, ...NO_PROMPT_VARIABLES, ...toConfigVariables(listSigningSettings(checkout)) };
  try {
    return (await git(['commit-tree', '-S', ...args], { input, variables, timeoutMs: SIGNING_TIMEOUT_MS })).trim();
  } catch (error) {
    throw new ServiceError(
      'conflict',
      'signing-failed',
      `commit.gpgSign is set in ${repository.root}, and signing without a prompt failed: ${getErrorMessage(error)}`,
      'Unlock the key in ssh-agent or gpg-agent, and try again. A signing program is read only from your global git config.',
      { cause: error },
    );
  }
}

/** Throws unless `commitAsUser` works now. The commit that it tries is discarded with `checkout`. */
export async function assertCanCommitAsUser(checkout: Checkout): Promise<void> {
  const tree = (await checkout.git(['mktree'])).trim();
  await commitAsUser(checkout, { tree, parent: null, message: 'Test the identity and the signing key' });
}
