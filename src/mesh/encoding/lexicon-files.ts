import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse as parseToml } from 'smol-toml';
import { z } from 'zod';
import { packageFiles } from '../../config/package-files.ts';

const FIELD_FILES = ['software.toml', 'business.toml', 'sectors.toml'];
const FAMILY_FILE = 'families.toml';

const entryListSchema = z
  .string()
  .transform((text) => text.trim().split(/\s+/))
  .default([]);
const fieldsSchema = z.record(
  z.string(),
  z.strictObject({ sure: entryListSchema, likely: entryListSchema, loose: entryListSchema }),
);
const familiesSchema = z.record(z.string(), z.array(z.string()));

/** The contents of `resources/lexicon/`. */
export interface LexiconData {
  /** The words and hyphenated phrases of each subject field, by confidence tier. */
  fields: z.infer<typeof fieldsSchema>;
  /** The field names in each family of related fields. */
  families: z.infer<typeof familiesSchema>;
}

function readLexiconFile<T>(fileName: string, schema: z.ZodType<T>): T {
  const path = join(packageFiles.resources, 'lexicon', fileName);
  try {
    return schema.parse(parseToml(readFileSync(path, 'utf8')));
  } catch (error) {
    throw new Error(`The lexicon file ${path} is missing or invalid.`, { cause: error });
  }
}

export function readLexiconData(): LexiconData {
  const fieldEntries = FIELD_FILES.flatMap((fileName) => Object.entries(readLexiconFile(fileName, fieldsSchema)));
  return { fields: Object.fromEntries(fieldEntries), families: readLexiconFile(FAMILY_FILE, familiesSchema) };
}
