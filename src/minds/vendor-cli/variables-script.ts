import { quoteForShell } from '../../common/text/shell-quote.ts';
import type { AccessPolicy } from './vendor-cli.ts';

const isShellName = (name: string): boolean => /^[A-Za-z_]\w*$/.test(name);

/** A script for a command's shell, inside the vendor's sandbox, that applies the policy's variables. */
export const buildVariablesScript = ({ secretVariables, commandVariables }: AccessPolicy): string =>
  [
    ...secretVariables.filter(isShellName).map((name) => `unset ${name}\n`),
    ...Object.entries(commandVariables).flatMap(([name, value]) =>
      isShellName(name) ? `export ${name}=${quoteForShell(value)}\n` : [],
    ),
  ].join('');
