import { type CriteriaProblem, createError, createWarning, quoteExcerpt } from './criteria-problem.ts';

// Detects operands that parse, but that would be graded differently from how they read.

const ZERO_WIDTH_CHARACTER = /[\u00ad\u200b\u2060\ufeff]/;
const NON_ASCII_SPACE = /[\u00a0\u2000-\u200a\u202f\u205f\u3000]/;
const QUOTED_PREFIX = /^(?:"[^"]+"|'[^']+'|`[^`]+`|“[^”]+”|‘[^’]+’)/;
const SHELL_QUOTED_TEXT = /\\.|'[^']*'|"(?:[^"\\]|\\.)*"/g;
const ONE_LINE_FIX = 'A clause ends at the end of its line: write it on one line, or put the command in a script.';
const LITERAL_FIX = 'To search for exactly this text, enclose all of it in another kind of quotes.';

const formatCodePoint = (character: string): string =>
  `U+${character.charCodeAt(0).toString(16).toUpperCase().padStart(4, '0')}`;

const findInvisibleCharacter = (text: string): string | undefined =>
  (NON_ASCII_SPACE.exec(text) ?? ZERO_WIDTH_CHARACTER.exec(text))?.[0];

/** `typedNeedle` is the needle as typed, and `needle` is what is left without its enclosing quotes. */
export function findNeedleProblem(typedNeedle: string, needle: string, isNegated: boolean): CriteriaProblem | null {
  // A misread needle makes `contains` fail, but makes `not-contains` pass.
  const invisibleCharacter = isNegated ? findInvisibleCharacter(needle) : undefined;
  const characterWarning = invisibleCharacter
    ? createWarning(
        `has the invisible character ${formatCodePoint(invisibleCharacter)} in its needle, which matches only itself`,
        'Retype the needle if that is not intended.',
      )
    : null;
  if (typedNeedle !== needle) return characterWarning;

  const cause = `searches for the literal text ${quoteExcerpt(needle)}`;
  const zeroWidthCharacter = ZERO_WIDTH_CHARACTER.exec(needle)?.[0];
  if (zeroWidthCharacter) {
    const fix = 'Delete the character, or enclose the needle in quotes to keep it.';
    return createError(`has the invisible character ${formatCodePoint(zeroWidthCharacter)} in its needle`, fix);
  }
  if (/\s\\$/.test(needle)) return createError('ends in a line continuation (\\)', `${ONE_LINE_FIX} ${LITERAL_FIX}`);
  const quotedPrefix = QUOTED_PREFIX.exec(needle)?.[0];
  if (quotedPrefix) {
    const suffix = needle.slice(quotedPrefix.length);
    const fix = `Remove ${quoteExcerpt(suffix.trim())} after the closing quote. ${LITERAL_FIX}`;
    const isPunctuation = /^\s*[.,!?…。)]+$/.test(suffix);
    // `"name",` is a plausible line of JSON.
    if (isPunctuation && (isNegated || /^\s*[.。]$/.test(suffix))) return createError(`${cause}, with its quotes`, fix);
    const isRemark = /^[,.]?\s+(?:[\p{L}(#\p{Pd}]|\/\/)/u.test(suffix);
    return isPunctuation || isRemark ? createWarning(`${cause}, with its quotes`, fix) : characterWarning;
  }
  const quoteFix = `Enclose the needle in a pair of straight quotes. ${LITERAL_FIX}`;
  if (/^["“”„«»‘’‚][^"“”„«»]+["“”«»‘’][.,]?$/.test(needle)) {
    return createError(`${cause}, because its quotes are not a supported pair`, quoteFix);
  }
  if (!isNegated) return null;
  if (/^["'`“‘][^"'`”’]*$|^[^"“]*[”]$/.test(needle))
    return createWarning(`${cause}, with an unmatched quote`, quoteFix);
  if (/[\p{L}\p{N}][.,]$|\s(?:#|\/\/)\s|\s\(.*\)\.?$|^\*\*.+\*\*$/u.test(needle.slice(-200))) {
    return createWarning(`${cause}, up to the end of the line`, 'Enclose the needle in quotes, with nothing after it.');
  }
  return characterWarning;
}

export function findPathProblem(path: string): CriteriaProblem | null {
  const zeroWidthCharacter = ZERO_WIDTH_CHARACTER.exec(path)?.[0];
  if (zeroWidthCharacter) {
    return createError(`has the invisible character ${formatCodePoint(zeroWidthCharacter)} in its path`, 'Delete it.');
  }
  return /[\p{L}\p{N}"'`”’][.,:]$|^["'`“”‘„]/u.test(path)
    ? createWarning(
        `names the path ${quoteExcerpt(path)}, with its punctuation`,
        'Remove what is not in the file name.',
      )
    : null;
}

/** `nextLine` is the line below the clause, or '' if that line holds a clause of its own. */
export function findCommandProblem(command: string, nextLine: string): CriteriaProblem | null {
  // Escaped characters and quoted strings are literal to the shell, so each becomes a placeholder.
  const syntax = command.replace(SHELL_QUOTED_TEXT, '_');
  if (syntax.endsWith('\\')) return createError('ends in a line continuation (\\)', ONE_LINE_FIX);
  const trailingOperator = /(?:&&|\|\|?)$/.exec(syntax)?.[0];
  if (trailingOperator) return createError(`ends in the operator ${trailingOperator}`, ONE_LINE_FIX);
  if (/^\s*(?:&&|\|\|?)\s+[^|\s]/.test(nextLine) && !nextLine.trimEnd().endsWith('|')) {
    return createError(`continues on the next line, ${quoteExcerpt(nextLine.trim())}`, ONE_LINE_FIX);
  }
  if (/(?<!<)<<(?!<)/.test(syntax) && !syntax.includes('(('))
    return createError('starts a here-document', ONE_LINE_FIX);

  const literalFix = 'To pass the character itself, put it inside straight quotes.';
  const curlyQuote = /[“”„‘’‚]/.exec(syntax)?.[0];
  if (curlyQuote) {
    const cause = `has the curly quote ${formatCodePoint(curlyQuote)}, which the shell does not read as a quote`;
    return createError(cause, `Use straight quotes. ${literalFix}`);
  }
  const dash = /\s([–—−])[\p{L}-]/u.exec(syntax)?.[1];
  if (dash) {
    const cause = `has the typographic dash ${formatCodePoint(dash)} at the start of an option`;
    return createError(cause, `Use - or --. ${literalFix}`);
  }
  const invisibleCharacter = findInvisibleCharacter(syntax);
  if (invisibleCharacter) {
    const cause = `has the invisible character ${formatCodePoint(invisibleCharacter)}, which the shell reads as part of a word`;
    return createError(cause, `Retype the command. ${literalFix}`);
  }

  const substitutionCause = 'has text after its closing backtick, so the shell reads a command substitution';
  const substitutionFix = 'Remove the text after the backtick, or write $(…) for a substitution.';
  if (/^`[^`]+`[.,!?]$/.test(command)) return createError(substitutionCause, substitutionFix);
  if (/^`[^`]+`[.,]?\s/.test(command)) return createWarning(substitutionCause, substitutionFix);
  if (/^(?:"[^"\s]+ [^"]+"|'[^'\s]+ [^']+')\.?$/.test(command) && !/^.[./]/.test(command)) {
    return createWarning('is all in quotes, so the shell reads it as one program name', 'Remove the quotes.');
  }
  if (/[\p{L}\p{N}_]\.$/u.test(syntax)) {
    return createWarning('ends in a period, which is passed to the command', 'Remove it, or quote the last argument.');
  }
  if (/[^&]&$/.test(syntax)) return createWarning('ends in &, so its exit status is ignored', 'Remove the &.');
  return /^\s+--?[a-z]/.test(nextLine)
    ? createWarning(`does not include the next line, ${quoteExcerpt(nextLine.trim())}`, ONE_LINE_FIX)
    : null;
}
