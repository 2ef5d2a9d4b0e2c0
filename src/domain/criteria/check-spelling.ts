import { isWithinEditDistance } from '../../common/text/edit-distance.ts';

/** `misspelled` is not English, as in `contians`. `similar` could be prose, as in `runs`. */
export type SpellingMatch = 'exact' | 'misspelled' | 'similar';
export type KindMatch = { kind: (typeof KINDS)[number]; spelling: SpellingMatch; operands: string };

const KINDS = ['contains-at-least', 'not-contains', 'contains', 'file', 'run'] as const;
type CheckKind = KindMatch['kind'];

const ENGLISH_NEAR_LABEL = /^(?:checks|cheek|chick|chock|chuck|heck)$/;
const ENGLISH_NEAR_KIND =
  /^(?:contain(?:ed|ers?|ing)?|constrains|(?:not|doesnot|doesnt)contain|file[sdrt]|fi[dfnrv]e|fill|[bmprtv]ile|[bfgnps]un|ran|ru[bgmt]|run[segt]|ruin|urn|un)$/;
const SYNONYMS: Record<string, CheckKind> = {
  containsnot: 'not-contains',
  doesnotcontain: 'not-contains',
  doesntcontain: 'not-contains',
  atleast: 'contains-at-least',
};
const MAX_KIND_WORD_COUNT = 3;
const MAX_KIND_LENGTH = 40;

/** How `word` compares with the label `CHECK`, in any letter case. Null if it is an unrelated word. */
export function matchLabel(word: string): SpellingMatch | null {
  const letters = word.normalize('NFKC').toLowerCase();
  if (letters === 'check') return 'exact';
  if (ENGLISH_NEAR_LABEL.test(letters)) return 'similar';
  return isWithinEditDistance(letters, 'check', 1) || /^ch(?:k|eks)$/.test(letters) ? 'misspelled' : null;
}

function findKind(letters: string, maxEditCount: number): CheckKind | undefined {
  const isMatch = (kind: CheckKind) =>
    isWithinEditDistance(letters, kind.replaceAll('-', ''), Math.min(maxEditCount, kind.length > 4 ? 2 : 1));
  return Object.hasOwn(SYNONYMS, letters) ? SYNONYMS[letters] : KINDS.find(isMatch);
}

/** The kind of check that the first words of `text` most likely spell, and the text after those words. */
export function matchKind(text: string): KindMatch | null {
  const prefix = text.slice(0, MAX_KIND_LENGTH);
  const words = [...prefix.matchAll(/\s*[`*_]*\p{L}[\p{L}\p{Pd}_'’]*[`*]*:?(?=\s|$)/guy)].slice(0, MAX_KIND_WORD_COUNT);
  const candidates = words.map((word) => prefix.slice(0, word.index + word[0].length)).reverse();
  for (const candidate of candidates) {
    const typed = candidate
      .trim()
      .toLowerCase()
      .replace(/^[`*_]+|[`*_]+$/g, '');
    const letters = typed.replace(/\P{L}/gu, '');
    const isMultiword = /\s/.test(typed);
    const kind = findKind(letters, 0) ?? findKind(letters, isMultiword ? 1 : 2);
    // An operand must not be counted as a typo: `contains f` and `not-contains f` end before `f`.
    if (!kind || (isMultiword && (!kind.includes('-') || /\s\S$/.test(typed)))) continue;
    const inexactSpelling = ENGLISH_NEAR_KIND.test(letters) ? 'similar' : 'misspelled';
    const spelling = typed === kind ? 'exact' : inexactSpelling;
    return { kind, spelling, operands: text.slice(candidate.length).trim() };
  }
  return null;
}

/** The clause that `match` would be with the correct spelling. */
export const formatSuggestion = ({ kind, operands }: KindMatch): string => `CHECK: ${kind} ${operands}`.trimEnd();
