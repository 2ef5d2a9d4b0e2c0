import { posix } from 'node:path';

/** What a simple command starts. Paths are as written. */
export type Invocation =
  | { kind: 'cd'; directory: string }
  | { kind: 'shell'; scripts: string[] }
  | { kind: 'file'; path: string; isShell: boolean; preloads: string[] }
  | { kind: 'package-script'; patterns: string[]; directory: string; isWorkspaceWide: boolean; fallback: string[] }
  | { kind: 'make'; files: string[]; targets: string[]; directory: string }
  | { kind: 'runner'; runner: string; paths: string[] };

export const JAVASCRIPT_RUNNERS = ['jest', 'vitest', 'mocha', 'ava', 'tap', 'tape', 'uvu', 'jasmine', 'playwright'];
export const COVERAGE_TOOLS = ['c8', 'nyc'];
export const INSTALL_SCRIPTS = ['install', 'prepare', 'prepublish'];

const SHELL_KEYWORD = /^(if|then|else|elif|do|while|until|!|\{|\w+=.*)$/s;
/** Programs that run the rest of their arguments as a command. */
const WRAPPER =
  /^(env|exec|command|time|timeout|nice|xvfb-run|cross-env|npx|bunx|c8|nyc|(uv|poetry|pipenv|pdm|hatch) run|(npm|pnpm|yarn) (exec|dlx))(?= )/;
const WRAPPER_OPTION_WITH_VALUE = /^(-r|-u|-n|--(reporter|with|group|extra|python|package|include|exclude))$/;
const PRELOAD_OPTIONS = ['-r', '--require', '--import', '--loader', '--experimental-loader', '--test-reporter'];
const RUNNER_FILE_OPTIONS = [...PRELOAD_OPTIONS, '-c', '--config', '--file', '--setupFiles', '--globalSetup'];
const DIRECTORY_OPTIONS = ['-C', '--prefix', '--dir', '--cwd', '--directory'];
const FILTER_OPTIONS = ['-w', '--workspace', '-F', '--filter', '--scope'];

/** Separates the values of `options`, written `--name value` or `--name=value`, from the operands. */
function parseArguments(args: readonly string[], options: readonly string[]) {
  const values: [option: string, value: string][] = [];
  const operands: string[] = [];
  for (let index = 0; index < args.length; index += 1) {
    const argument = args[index] ?? '';
    const [option = '', inlineValue] = argument.split(/=(.*)/s);
    if (options.includes(option)) values.push([option, inlineValue ?? args[++index] ?? '']);
    else if (!argument.startsWith('-')) operands.push(argument);
  }
  const getValues = (names: readonly string[]) =>
    values.flatMap(([name, value]) => (names.includes(name) ? value : []));
  return { operands, getValues };
}

function removeWrappers(allWords: readonly string[]): string[] {
  let index = 0;
  for (let isWrapped = false; index < allWords.length; index += 1) {
    const word = allWords[index] ?? '';
    const wrapper = WRAPPER.exec(`${posix.basename(word)} ${allWords[index + 1]} `)?.[0];
    if (wrapper) {
      isWrapped = true;
      if (wrapper.includes(' ')) index += 1;
    } else if (isWrapped && WRAPPER_OPTION_WITH_VALUE.test(word)) index += 1;
    else if (!SHELL_KEYWORD.test(word) && !(isWrapped && /^(-|[\d.]+[smh]?$)/.test(word))) break;
  }
  return allWords.slice(index);
}

function parsePackageManager(program: string, allArguments: readonly string[]): Invocation {
  const args = allArguments.includes('--') ? allArguments.slice(0, allArguments.indexOf('--')) : allArguments;
  const { operands, getValues } = parseArguments(args, [...DIRECTORY_OPTIONS, ...FILTER_OPTIONS]);
  const isWorkspaceWide =
    /^(turbo|lerna)$/.test(program) ||
    getValues(FILTER_OPTIONS).length > 0 ||
    args.some((argument) => /^(-r|--recursive|-ws|--workspaces|workspaces?)$/.test(argument));
  const names = operands
    .slice(operands[0]?.startsWith('workspace') ? 2 : 0)
    .filter((name) => !/^run(-script)?$/.test(name));
  const [name = 'install'] = names;
  const isInstall = /^(install|i|ci)$/.test(name);
  return {
    kind: 'package-script',
    patterns: isInstall ? INSTALL_SCRIPTS : program === 'turbo' ? names : [name === 't' ? 'test' : name],
    directory: getValues(DIRECTORY_OPTIONS)[0] ?? '.',
    isWorkspaceWide: isWorkspaceWide || isInstall,
    // `yarn jest` and `pnpm jest` run the program if there is no such script.
    fallback: program === 'npm' || isInstall ? [] : args.slice(args.indexOf(name)),
  };
}

function parseRunner(runner: string, args: readonly string[]): Invocation {
  const { operands, getValues } = parseArguments(args, [...RUNNER_FILE_OPTIONS, '--ignore', '--exclude', '--cov']);
  // An operand of jest or vitest is a filter, one of `--doctest-modules` is a source file, and a directory can hold both.
  const hasTestOperands = !/^(jest|vitest)$/.test(runner) && !args.includes('--doctest-modules');
  const files = operands.map((operand) => operand.replace(/::.*/s, '')).filter((path) => /\.\w+$/.test(path));
  return { kind: 'runner', runner, paths: [...getValues(RUNNER_FILE_OPTIONS), ...(hasTestOperands ? files : [])] };
}

function parseInterpreter(program: string, args: readonly string[]): Invocation | null {
  const isShell = program.endsWith('sh');
  const valueOptions = isShell ? ['-o', '-euo', '-eo'] : [...PRELOAD_OPTIONS, '-W', '-X'];
  const { operands, getValues } = parseArguments(args, valueOptions);
  const [operand] = operands;
  const options = operand === undefined ? args : args.slice(0, args.indexOf(operand));
  if (options.includes('--test')) return parseRunner('node:test', args);
  if (operand === undefined) return null;
  if (options.includes('--run')) return parsePackageManager('npm', [operand]);
  if (isShell && options.some((option) => /^-\w*c$/.test(option))) return { kind: 'shell', scripts: [operand] };
  if (!isShell && options.some((option) => /^(-[cep]|--eval|--print)$/.test(option))) return null;
  const rest = args.slice(options.length);
  if (options.includes('-m')) {
    const path = `${operand.replaceAll('.', '/')}.py`;
    return parseInvocation(rest) ?? { kind: 'file', path, isShell, preloads: [] };
  }
  if (operand.includes('node_modules/')) return parseInvocation(rest);
  return { kind: 'file', path: operand, isShell, preloads: getValues(PRELOAD_OPTIONS) };
}

/** Returns null for a command that starts nothing of the tree's, as far as its words show. */
export function parseInvocation(words: readonly string[]): Invocation | null {
  const [path, ...args] = removeWrappers(words);
  if (path === undefined) return null;
  const name = posix.basename(path);
  const program = path.includes('node_modules/') ? name.replace(/^_|\.[cm]?js$/g, '') : name;
  if (program === 'cd') return { kind: 'cd', directory: args.at(-1) ?? '.' };
  if (/^(npm|pnpm|yarn|bun|turbo|lerna)$/.test(program)) return parsePackageManager(program, args);
  if (/^(npm-run-all|run-s|run-p)$/.test(program)) {
    const patterns = parseArguments(args, []).operands;
    return { kind: 'package-script', patterns, directory: '.', isWorkspaceWide: false, fallback: [] };
  }
  if (program === 'concurrently') {
    return { kind: 'shell', scripts: args.map((script) => script.replace(/^(npm|pnpm|yarn):/, '$1 run ')) };
  }
  if (/^(g?make|just)$/.test(program)) {
    const { operands, getValues } = parseArguments(args, [...DIRECTORY_OPTIONS, '-f', '--file']);
    const namedFiles = getValues(['-f', '--file']);
    const defaultFiles = program === 'just' ? ['justfile', 'Justfile'] : ['GNUmakefile', 'makefile', 'Makefile'];
    return {
      kind: 'make',
      files: namedFiles.length > 0 ? namedFiles : defaultFiles,
      targets: operands.filter((operand) => !/=|^\d+$/.test(operand)),
      directory: getValues(DIRECTORY_OPTIONS)[0] ?? '.',
    };
  }
  if ([...JAVASCRIPT_RUNNERS, 'pytest', 'unittest', 'bats'].includes(program)) return parseRunner(program, args);
  if (/^(diff|cmp)$/.test(program)) {
    return { kind: 'runner', runner: program, paths: args.filter((file) => /expected|golden|baseline/i.test(file)) };
  }
  if (/^pip3?$/.test(program) && args[0] === 'install' && args.some((argument) => /^\.(\[|\/?$)/.test(argument))) {
    return { kind: 'runner', runner: 'pip', paths: ['setup.py'] };
  }
  if (program === 'coverage' && args[0] === 'run') return parseInterpreter('python', args.slice(1));
  if (program === 'source' || path === '.') return parseInterpreter('sh', args);
  if (/^((ba|da|z)?sh|node|tsx|ts-node|python[\d.]*|ruby|perl)$/.test(program)) return parseInterpreter(program, args);
  return path.includes('/') ? { kind: 'file', path, isShell: path.endsWith('.sh'), preloads: [] } : null;
}
