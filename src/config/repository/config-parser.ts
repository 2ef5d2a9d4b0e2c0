import { parse, TomlError } from 'smol-toml';
import { z } from 'zod';
import { ServiceError } from '../../common/errors.ts';
import { type Redactor, redactUrlPasswords } from '../../common/redaction.ts';
import { isWithinEditDistance } from '../../common/text/edit-distance.ts';
import { truncateMiddle } from '../../common/text/truncate.ts';
import { assertNoSecrets } from '../../domain/mission/offer-secrets.ts';
import { CONFIG_FILE_NAME } from '../../domain/mission/repository-config.ts';
import { type ConfigSettings, createConfigSchema } from './config-keys.ts';
import type { PathContext } from './path-entries.ts';
import { findLineNumber, selectValue } from './toml-lines.ts';

export type ConfigContext = PathContext & { redact: Redactor };
type Problem = { path: PropertyKey[]; message: string };

const MAX_QUOTED_LENGTH = 200;
/** The likely fix of a syntax error, by a pattern of its line. */
const SYNTAX_FIXES: [RegExp, string][] = [
  [/[“”‘’]/, 'Use straight quotes.'],
  [/(?! )[\p{Zs}\p{Cf}]/u, 'Remove the no-break space or invisible character.'],
  [/^```/, 'Remove the Markdown fence.'],
  [/\\/, 'Put text that has a backslash in single quotes.'],
];
const DEFAULT_SYNTAX_FIX = 'Write each key once, as key = "text" or key = ["a", "b"].';

const formatValue = (value: unknown): string =>
  JSON.stringify(value, (_key, part) => (typeof part === 'bigint' ? Number(part) : part));
const formatPath = (path: PropertyKey[]): string => truncateMiddle(z.core.toDotPath(path), MAX_QUOTED_LENGTH);

function createLineError({ root }: ConfigContext, lineNumber: number, message: string): ServiceError {
  const location = `${root}/${CONFIG_FILE_NAME}, line ${lineNumber}`;
  return new ServiceError('invalid', 'bad-config', `${location}: ${redactUrlPasswords(message)}`);
}

function parseToml(text: string, context: ConfigContext): unknown {
  try {
    // An integer is a bigint, so that it keeps every digit.
    return parse(text, { integersAsBigInt: true, maxDepth: 8 });
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    const cause = error.message.split('\n', 1).join('').replace('Invalid TOML document: ', '');
    const line = text.split('\n')[error.line - 1] ?? '';
    const fix = SYNTAX_FIXES.find(([pattern]) => pattern.test(line))?.[1] ?? DEFAULT_SYNTAX_FIX;
    throw createLineError(context, error.line, `invalid TOML at column ${error.column}: ${cause}. ${fix}`);
  }
}

function findSimilarKey(typedKey: string, keys: string[]): string | undefined {
  const toLetters = (key: string) => key.toLowerCase().replace(/[^a-z]/g, '');
  const typed = toLetters(typedKey);
  return (
    keys.find((key) => isWithinEditDistance(typed, toLetters(key), typed.length > 4 ? 2 : 1)) ??
    keys.find((key) => typed.length > 3 && (toLetters(key).includes(typed) || typed.includes(toLetters(key))))
  );
}

function describeIssue(issue: z.core.$ZodIssue, document: unknown, topLevelKeys: string[]): Problem {
  if (issue.code !== 'unrecognized_keys') {
    const value = truncateMiddle(
      redactUrlPasswords(formatValue(selectValue(document, issue.path)) ?? ''),
      MAX_QUOTED_LENGTH,
    );
    return { path: issue.path, message: `${formatPath(issue.path)} ${value} ${issue.message}` };
  }
  const [key = ''] = issue.keys;
  const path = [...issue.path, key];
  const similarKey = findSimilarKey(key, topLevelKeys);
  const fix = similarKey ? `Did you mean ${similarKey}?` : `The keys are ${topLevelKeys.join(', ')}.`;
  return { path, message: `${formatPath(path)} is not a key.${issue.path.length === 0 ? ` ${fix}` : ''}` };
}

/** Validates the text of `xmesh.toml`. Throws for an unknown key or a bad value, with its line number. */
export function parseConfigText(rawText: string, context: ConfigContext): ConfigSettings {
  const text = `${rawText.replace(/\r\n?/g, '\n')}\n`;
  // This runs first, since the other errors quote their input.
  assertNoSecrets({ [CONFIG_FILE_NAME]: text }, context.redact);
  const document = parseToml(text, context);
  // An escape sequence hides a secret from the first test.
  assertNoSecrets({ [CONFIG_FILE_NAME]: formatValue(document) }, context.redact);
  const schema = createConfigSchema(context, text);
  const result = schema.safeParse(document);
  if (result.success) return result.data;
  const { path, message } = describeIssue(
    result.error.issues[0] as z.core.$ZodIssue,
    document,
    Object.keys(schema.shape),
  );
  throw createLineError(context, findLineNumber(text, path), message);
}
