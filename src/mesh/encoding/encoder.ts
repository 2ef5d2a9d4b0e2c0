import { computeFieldEvidence, computeFieldVector } from './field-evidence.ts';
import { lookUpStem, lookUpWord } from './lexicon.ts';
import { getStem, isStopStem } from './stemming.ts';
import { blendVectors, normalizeVector, type Vector } from './vector.ts';

/** Converts text to vectors. Vectors are never stored or sent, so replacing the encoder needs no migration. */
export interface Encoder {
  /** Encodes the topic: similar for two tasks in the same field. */
  encodeSubject(text: string): Vector;
  /** Encodes the words: similar only for two tasks that are worded alike. */
  encodeWording(text: string): Vector;
}

const MAX_TEXT_LENGTH = 8000;
const MAX_WORD_LENGTH = 30;
// A word that the lexicon lists already counts through its fields.
const LISTED_STEM_WEIGHT = 0.2;
// Field evidence up to this value is noise. The excess outweighs the stems, by a factor that falls with text length.
const NOISE_EVIDENCE = 0.35;
const FIELD_GAIN = 3;
const MAX_FIELD_WEIGHT = 2.5;

const CHECK_CLAUSE = /\bcheck:[ \t`*]*(?:file|contains|not-contains|run)\b.*/gi;
// The directories of an absolute path or URL give the location of the work, not its subject.
const LEADING_DIRECTORIES = /(?<![^\s"'`(])(?:https?:\/|~)?\/\S*\//g;
const CAMEL_CASE_BOUNDARY = /(?<=\p{Ll}{2})(?=\p{Lu}\p{Ll})/gu;
// "P&L", "A/B" and "e-mail" are one word each.
const SINGLE_LETTER_PREFIX = /\b([a-z])[&/-](?=[a-z])/gi;
const UNSPACED_SCRIPT = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]+/gu;
const WORD = /[\p{L}\p{M}\p{N}]{2,}/gu;

// A script without spaces is tokenized as overlapping character bigrams.
function toBigrams(run: string): string {
  const characters = [...run];
  const bigrams = characters.map((character, index) => character + (characters[index + 1] ?? ''));
  return ` ${bigrams.join(' ')} `;
}

// "createInvoice" is two words, and "GitHub" is one.
function splitIdentifier(word: string): string[] {
  const lowercaseWord = word.toLowerCase();
  if (lowercaseWord === word || lookUpWord(lowercaseWord)) return [lowercaseWord];
  return word.split(CAMEL_CASE_BOUNDARY).map((part) => part.toLowerCase());
}

function tokenizeProse(text: string): string[] {
  const prose = text
    .replace(CHECK_CLAUSE, ' ')
    .slice(0, MAX_TEXT_LENGTH)
    .normalize('NFKC')
    .replace(LEADING_DIRECTORIES, ' ')
    .replace(SINGLE_LETTER_PREFIX, '$1')
    .replace(UNSPACED_SCRIPT, toBigrams);
  return (prose.match(WORD) ?? [])
    .flatMap(splitIdentifier)
    .filter((word) => word.length <= MAX_WORD_LENGTH && !/^\d+$/.test(word));
}

function computeStemWeights(words: readonly string[]): Map<string, number> {
  const weights = new Map<string, number>();
  // A stem's weight is the square root of its count, so repetition has a sublinear effect.
  for (const stem of words.map(getStem))
    if (!isStopStem(stem)) weights.set(stem, Math.hypot(weights.get(stem) ?? 0, 1));
  return weights;
}

function computeSubjectVector(words: readonly string[]): Vector {
  const stems = computeStemWeights(words);
  for (const [stem, weight] of stems) if (lookUpStem(stem)) stems.set(stem, weight * LISTED_STEM_WEIGHT);
  const evidence = computeFieldEvidence(words);
  const confidence = (Math.max(...evidence.values()) - NOISE_EVIDENCE) / Math.sqrt(Math.max(stems.size, 1));
  if (confidence <= 0) return normalizeVector(stems);
  return blendVectors([
    [normalizeVector(stems), 1],
    [computeFieldVector(evidence), Math.min(confidence * FIELD_GAIN, MAX_FIELD_WEIGHT)],
  ]);
}

/** Encodes with word stems and the lexicon of fields. It needs no network and no model. */
export const lexicalEncoder: Encoder = {
  encodeWording: (text) => normalizeVector(computeStemWeights(tokenizeProse(text))),
  encodeSubject: (text) => computeSubjectVector(tokenizeProse(text)),
};
