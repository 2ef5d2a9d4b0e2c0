import { CHECK_GRAMMAR } from '../criteria/criteria.ts';
import { sha256 } from '../events/hash-chain.ts';

export type HarnessTexts = { template: string; constitution: string; rubric: string };

/** Removes differences that depend on the editor: a BOM, line endings, Unicode form and outer whitespace. */
export function normalizeHarnessText(text: string): string {
  const lines = text
    .normalize()
    .trim()
    .split(/\r\n?|\n/);
  return `${lines.map((line) => line.trimEnd()).join('\n')}\n`;
}

export const computeShortHash = (text: string): string => sha256(text).slice(0, 8);

export function computeHarnessStamp({ template, constitution, rubric }: HarnessTexts): string {
  const [templateHash, constitutionHash, rubricHash, grammarHash] = [template, constitution, rubric, CHECK_GRAMMAR].map(
    (text) => computeShortHash(normalizeHarnessText(text)),
  );
  return `harness t=${templateHash} c=${constitutionHash} r=${rubricHash} g=${grammarHash}`;
}

// A label starts its line, after any list, heading or emphasis markup.
const CONSTITUTION_LABEL = /^[\s>#*_+-]*(?:\d+[.)][\s*_]+)?\(([a-z])\)/i;
const RUBRIC_LABEL = /^[\s>#*_+-]*(?:\d+[.)][\s*_]+)?(R\d+)\b/i;
const TRANSCRIPT_MARK = '[transcript]';

/** The non-empty clauses, by label. A clause ends at the next label, heading or blank line. */
function parseLabeledClauses(text: string, label: RegExp): Map<string, string> {
  const clauses = new Map<string, string>();
  let currentLabel: string | null = null;
  for (const line of normalizeHarnessText(text).split('\n')) {
    const match = label.exec(line);
    if (match?.[1]) currentLabel = match[1].toLowerCase();
    else if (/^\s*(#|$)/.test(line)) currentLabel = null;
    const words = line.slice(match?.[0].length ?? 0).replace(/<!--.*?-->/g, '');
    if (currentLabel && /[\p{L}\p{N}]/u.test(words))
      clauses.set(currentLabel, (clauses.get(currentLabel) ?? '') + words);
  }
  return clauses;
}

export const listClauseLetters = (constitution: string): string[] => [
  ...parseLabeledClauses(constitution, CONSTITUTION_LABEL).keys(),
];

/** The required parts of `defaultText` that `override` omits. An override is valid if the list is empty. */
export function listMissingOverrideParts(
  resource: keyof HarnessTexts,
  override: string,
  defaultText: string,
): string[] {
  switch (resource) {
    case 'template':
      return ['{{WORK}}', '{{CRITERIA}}'].filter((placeholder) => !override.includes(placeholder));
    case 'constitution': {
      const overrideClauses = parseLabeledClauses(override, CONSTITUTION_LABEL);
      return listClauseLetters(defaultText).flatMap((letter) => (overrideClauses.has(letter) ? [] : [`(${letter})`]));
    }
    case 'rubric': {
      const overrideClauses = parseLabeledClauses(override, RUBRIC_LABEL);
      return [...parseLabeledClauses(defaultText, RUBRIC_LABEL)].flatMap(([label, text]) =>
        overrideClauses.has(label) || text.includes(TRANSCRIPT_MARK) ? [] : [label.toUpperCase()],
      );
    }
  }
}
