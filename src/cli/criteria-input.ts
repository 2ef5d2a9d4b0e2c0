import { createReadStream } from 'node:fs';
import type { Command } from 'commander';
import { getErrorMessage, ServiceError } from '../common/errors.ts';
import { resolveUserPath } from '../config/root-paths.ts';

const MAX_INPUT_BYTES = 2 ** 20;

export type CriteriaOptions = { criteria?: string[]; check?: string[]; criteriaFile?: string[] };

export const appendOptionValue = (text: string, previousValues: string[] = []) => [...previousValues, text];

/** Reads the UTF-8 file at `path`, or standard input if `path` is `-`. */
export async function readTextInput(path: string): Promise<string> {
  const sourceName = path === '-' ? 'standard input' : path;
  const chunks: Buffer[] = [];
  let byteCount = 0;
  try {
    for await (const chunk of path === '-' ? process.stdin : createReadStream(resolveUserPath(path, process.env))) {
      byteCount += chunk.length;
      if (byteCount > MAX_INPUT_BYTES) throw new Error('its size exceeds the limit of 1 MiB');
      chunks.push(chunk);
    }
    return new TextDecoder('utf-8', { fatal: true }).decode(Buffer.concat(chunks));
  } catch (error) {
    const hint = 'Give the path of a text file saved as UTF-8, or - for standard input.';
    throw new ServiceError('invalid', 'bad-file', `Cannot read ${sourceName}: ${getErrorMessage(error)}`, hint, {
      cause: error,
    });
  }
}

export const addCriteriaOptions = (command: Command): Command =>
  command
    .option('-c, --criteria <text>', 'prose and CHECK clauses (repeatable)', appendOptionValue)
    .option('--check <clause>', 'one clause, such as "run npm test" (repeatable)', appendOptionValue)
    .option(
      '-f, --criteria-file <path>',
      'read criteria from a file, or from standard input with -',
      appendOptionValue,
    );

// The label is rewritten in capitals, so that an unreadable `--check` value is rejected, not parsed as prose.
export const addCheckLabel = (clause: string): string => `CHECK: ${clause.replace(/^\s*check:\s*/i, '')}`;

/** Returns the criteria in grading order: `--criteria-file`, `--criteria`, then `--check`. */
export async function readCriteria({ criteriaFile = [], criteria = [], check = [] }: CriteriaOptions) {
  const texts: string[] = [];
  for (const path of criteriaFile) texts.push(await readTextInput(path));
  return [...texts, ...criteria, ...check.map(addCheckLabel)];
}
