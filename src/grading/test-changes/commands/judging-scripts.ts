import { isTestPath } from '../../../domain/proof/test-paths.ts';

/** How a command came to run. */
export interface CallContext {
  /** The working directory, relative to the tree's root. */
  directory: string;
  /** `task` is a package script or a make target, and `verifying-task` one whose name says that it verifies or installs. */
  caller: 'check' | 'script' | 'task' | 'verifying-task';
  isOutputRead: boolean;
}

const VERIFYING_WORD =
  /(^|[-_.:/])(pre|post|run)?(tests?|checks?|verify|validate|lint|ci|smoke|grade|assert)([-_.:]|$)/i;
const TOOLING_DIRECTORY = /(^|\/)(scripts?|tools|hack|\.?ci)\//;
const PRODUCT_PATH = /(^|\/)(src|lib|bin|dist|build|cmd)\/|(^|\/)(cli|app|main|index|server)\.\w+$/;
const ASSERTION = /^assert\b|['"](node:)?(assert(\/strict)?|test)['"]|^(import|from) (unittest|pytest)\b/m;

export const isVerifyingName = (name: string): boolean => VERIFYING_WORD.test(name);

/**
 * Whether a script that a command runs judges the work, as opposed to being the program under test. `node app.js` and
 * `node verify.js` have the same form, so this takes the script's name, its text and its caller as evidence.
 */
export function isJudgingScript(
  script: { path: string; text: string; isShell: boolean },
  context: CallContext,
): boolean {
  const { path, text, isShell } = script;
  if (isTestPath(path)) return true;
  if (context.isOutputRead) return false;
  if (PRODUCT_PATH.test(path) && !isShell) return false;
  if (isVerifyingName(path) || ASSERTION.test(text)) return true;
  if (context.caller !== 'check' && TOOLING_DIRECTORY.test(path)) return true;
  return !PRODUCT_PATH.test(path) && (context.caller === 'verifying-task' || (isShell && context.caller !== 'script'));
}
