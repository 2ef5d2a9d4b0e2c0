import { type FieldWeights, getFieldFamilies, lookUpStem, lookUpWord } from './lexicon.ts';
import { getStem, isStopStem, isStopWord } from './stemming.ts';
import { normalizeVector, type Vector } from './vector.ts';

const PHRASE_LENGTHS = [3, 2];
// A word that is listed in 16 fields has half the weight, in each, of a word that is listed in one.
const AMBIGUITY_EXPONENT = 0.25;
// "Crop the avatars" is not about farming: an intent's leading verb often has another sense as a noun.
const LEADING_VERB_FACTOR = 0.7;
const WORD_AFTER_VERB = /^(?:the|these|this|those|our|my|an|each|every|all|with|whether|why|how)$/;
const FAMILY_WEIGHT_FACTOR = 0.6;

type Term = { key: string; fieldWeights: FieldWeights | undefined; length: number };

/** Returns the longest listed phrase that starts at `words[index]`, else that single word. */
function matchTerm(words: readonly string[], index: number): Term {
  for (const length of PHRASE_LENGTHS) {
    const key = words.slice(index, index + length).join('-');
    const fieldWeights = index + length <= words.length && lookUpWord(key);
    if (fieldWeights) return { key, fieldWeights, length };
  }
  const word = words[index] ?? '';
  const key = getStem(word);
  if (isStopWord(word)) return { key, fieldWeights: undefined, length: 1 };
  return { key, fieldWeights: lookUpWord(word) ?? (isStopStem(key) ? undefined : lookUpStem(key)), length: 1 };
}

/** Sums the evidence for each field; one `sure` word counts 1. A repeated word counts once. */
export function computeFieldEvidence(words: readonly string[]): Map<string, number> {
  const evidence = new Map<string, number>();
  const countedTerms = new Set<string>();
  for (let index = 0; index < words.length; ) {
    const { key, fieldWeights, length } = matchTerm(words, index);
    if (fieldWeights && !countedTerms.has(key)) {
      countedTerms.add(key);
      const isLeadingVerb = index === 0 && WORD_AFTER_VERB.test(words[length] ?? '');
      const factor = (isLeadingVerb ? LEADING_VERB_FACTOR : 1) / fieldWeights.size ** AMBIGUITY_EXPONENT;
      for (const [field, weight] of fieldWeights) evidence.set(field, (evidence.get(field) ?? 0) + weight * factor);
    }
    index += length;
  }
  return evidence;
}

/** Evidence is squared, so that a field supported by several words outweighs fields supported by one each. */
export function computeFieldVector(evidence: ReadonlyMap<string, number>): Vector {
  const getStrength = (field: string) => (evidence.get(field) ?? 0) ** 2;
  const features = new Map([...evidence.keys()].map((field) => [`#${field}`, getStrength(field)]));
  for (const [family, fields] of Object.entries(getFieldFamilies())) {
    const maxStrength = Math.max(...fields.map(getStrength));
    if (maxStrength > 0) features.set(`##${family}`, maxStrength * FAMILY_WEIGHT_FACTOR);
  }
  return normalizeVector(features);
}
