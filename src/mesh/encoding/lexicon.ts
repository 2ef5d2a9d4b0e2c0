import { stemmer } from 'stemmer';
import { type LexiconData, readLexiconData } from './lexicon-files.ts';

/** The weight of one term as evidence for each field that lists it. */
export type FieldWeights = ReadonlyMap<string, number>;
type TermIndex = Map<string, Map<string, number>>;

interface Lexicon {
  byWord: TermIndex;
  byStem: TermIndex;
  families: LexiconData['families'];
}

// A `sure` word identifies its field, a `likely` word usually does, and a `loose` word often has another sense.
const TIER_WEIGHTS = [
  ['sure', 1],
  ['likely', 0.75],
  ['loose', 0.5],
] as const;
// A stem match is weaker evidence than a word match: "author" and "authorization" have the same stem.
const STEM_WEIGHT_FACTOR = 0.7;

const toSingular = (word: string): string => word.replace(/(?<=..)ies$/, 'y').replace(/(?<=..[^s])s$/, '');

function addTerm(index: TermIndex, term: string, field: string, weight: number): void {
  const fieldWeights = index.get(term) ?? new Map<string, number>();
  fieldWeights.set(field, Math.max(weight, fieldWeights.get(field) ?? 0));
  index.set(term, fieldWeights);
}

function buildLexicon({ fields, families }: LexiconData): Lexicon {
  const byWord: TermIndex = new Map();
  const byStem: TermIndex = new Map();
  for (const [field, tiers] of Object.entries(fields)) {
    for (const [tier, weight] of TIER_WEIGHTS) {
      for (const entry of tiers[tier]) {
        const unhyphenated = entry.replaceAll('-', '');
        for (const spelling of [entry, unhyphenated]) addTerm(byWord, toSingular(spelling), field, weight);
        addTerm(byStem, stemmer(unhyphenated), field, weight * STEM_WEIGHT_FACTOR);
      }
    }
  }
  return { byWord, byStem, families };
}

let cachedLexicon: Lexicon | undefined;

/** Reads and indexes the data files on the first call. */
function getLexicon(): Lexicon {
  cachedLexicon ??= buildLexicon(readLexiconData());
  return cachedLexicon;
}

/** Matches a listed word or its plural. The words of a phrase are joined by hyphens. */
export const lookUpWord = (word: string): FieldWeights | undefined => getLexicon().byWord.get(toSingular(word));

export const lookUpStem = (stem: string): FieldWeights | undefined => getLexicon().byStem.get(stem);

export const getFieldFamilies = (): LexiconData['families'] => getLexicon().families;
