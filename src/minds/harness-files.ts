import { isUtf8 } from 'node:buffer';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { getErrorMessage } from '../common/errors.ts';
import type { ServiceLogger } from '../common/logger.ts';
import {
  computeHarnessStamp,
  type HarnessTexts,
  listMissingOverrideParts,
  normalizeHarnessText,
} from '../domain/harness/harness.ts';
import type { MindKind } from './mind.ts';
import { getBackendOrDefault, MIND_BACKENDS } from './registry.ts';

type Lens = { name: string; brief: string };
type LoadedHarness = HarnessTexts & { stamp: string; lenses: Lens[] };

/** The default harness texts, with the operator's overrides and lenses applied. */
export interface HarnessSource {
  /** Returns the harness for a doer of `kind`: the same object until one of its files changes. */
  getCurrent(kind: MindKind): LoadedHarness;
}

const MAX_TEXT_BYTES = 64 * 1024;
const MAX_LENSES = 16;
// A lens's name is shown in logs and terminals.
const LENS_FILE_PATTERN = /^(\P{C}{1,40})\.md$/iu;

/** Returns a string that changes whenever the file does. It is empty if the file does not exist. */
function getFileVersion(path: string): string {
  try {
    const stat = statSync(path, { bigint: true, throwIfNoEntry: false });
    return stat ? `${stat.ino}:${stat.size}:${stat.mtimeNs}:${stat.ctimeNs}` : '';
  } catch (error) {
    return getErrorMessage(error);
  }
}

function readHarnessFile(path: string): string {
  const stat = statSync(path);
  if (!stat.isFile() || stat.size > MAX_TEXT_BYTES) throw new Error('it must be a file of at most 64 KiB');
  const bytes = readFileSync(path);
  if (!isUtf8(bytes) || bytes.includes(0)) throw new Error('it must be saved as UTF-8');
  return normalizeHarnessText(bytes.toString());
}

export function openHarnessSource({
  defaults,
  overrides,
  log,
}: {
  defaults: string;
  overrides: string;
  log: ServiceLogger;
}): HarnessSource {
  /** Returns a getter that calls `read` only when `path` has changed, so that an invalid file is logged once. */
  function createCachedReader<T>(path: string, fallback: T, read: () => T): () => T {
    let cachedVersion = '';
    let value = fallback;
    return () => {
      const version = getFileVersion(path);
      if (version === cachedVersion) return value;
      cachedVersion = version;
      value = fallback;
      try {
        if (version) value = read();
      } catch (error) {
        log.warn({ file: path }, `${path} is ignored: ${getErrorMessage(error)}`);
      }
      return value;
    };
  }

  function createOverrideReader(resource: keyof HarnessTexts, file: string): () => string {
    const defaultText = readHarnessFile(join(defaults, file));
    return createCachedReader(join(overrides, file), defaultText, () => {
      const text = readHarnessFile(join(overrides, file));
      const missing = listMissingOverrideParts(resource, text, defaultText);
      if (missing.length === 0) return text;
      throw new Error(
        `it lacks ${missing.join(', ')}. An override may refine or add, so start from ${join(defaults, file)}`,
      );
    });
  }

  const lensDirectory = join(overrides, 'lenses');
  const createLensReader = (file: string, index: number) =>
    createCachedReader<Lens[]>(join(lensDirectory, file), [], () => {
      const name = LENS_FILE_PATTERN.exec(file)?.[1];
      if (!name) throw new Error('a lens name must have 1 to 40 printable characters');
      if (index >= MAX_LENSES) throw new Error(`there can be at most ${MAX_LENSES} lenses`);
      const brief = readHarnessFile(join(lensDirectory, file));
      if (!brief.trim()) throw new Error('it is empty');
      return [{ name, brief }];
    });
  let lensReaders = new Map<string, () => Lens[]>();
  const listLensReaders = createCachedReader(lensDirectory, [], () => {
    const files = readdirSync(lensDirectory)
      .filter((file) => /^[^.].*\.md$/i.test(file))
      .sort();
    const readerEntries = files.map(
      (file, index) => [`${index >= MAX_LENSES}/${file}`, createLensReader(file, index)] as const,
    );
    lensReaders = new Map(readerEntries.map(([key, newReader]) => [key, lensReaders.get(key) ?? newReader]));
    return [...lensReaders.values()];
  });

  const getConstitution = createOverrideReader('constitution', 'constitution.md');
  const getRubric = createOverrideReader('rubric', 'rubric.md');
  const templateFiles = new Set(MIND_BACKENDS.map(({ templateFile }) => templateFile));
  const templateGetters = new Map([...templateFiles].map((file) => [file, createOverrideReader('template', file)]));
  const cacheByKind = new Map<MindKind, { parts: string[]; harness: LoadedHarness }>();

  return {
    getCurrent(kind) {
      const { templateFile } = getBackendOrDefault(kind);
      const getTemplate = templateGetters.get(templateFile);
      if (!getTemplate) throw new Error(`The template ${templateFile} of mind "${kind}" is not loaded.`);
      const texts = {
        template: getTemplate(),
        constitution: getConstitution(),
        rubric: getRubric(),
      };
      const lenses = listLensReaders().flatMap((getLens) => getLens());
      const parts = [...Object.values(texts), ...lenses.flatMap(({ name, brief }) => [name, brief])];
      const cached = cacheByKind.get(kind);
      if (cached?.parts.length === parts.length && cached.parts.every((part, index) => part === parts[index]))
        return cached.harness;
      const harness = { ...texts, stamp: computeHarnessStamp(texts), lenses };
      cacheByKind.set(kind, { parts, harness });
      return harness;
    },
  };
}
