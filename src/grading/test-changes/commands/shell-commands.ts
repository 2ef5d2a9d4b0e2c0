/** One program and its arguments. Quotes are removed, and variables are not expanded. */
export interface SimpleCommand {
  words: string[];
  /** Another command reads its output: through a pipe, a substitution or a file. */
  isOutputRead: boolean;
  /** The subshells that enclose it, outermost first, each as a number that is unique in its script. */
  subshells: number[];
}

/** A comment, an operator, a quoted string, an escaped character, white space, or other text. */
const TOKEN =
  /(?<=^|\s)#[^\n]*|[$<]\(|\d?>&[\d-]|&>>?|\d?>>?|<+|&&|\|[|&]?|[;&\n()`]|'[^']*'|"|\\.|[^\S\n]+|[^\s;&|()<>`'"\\$]+|./sy;
/** Inside double quotes: a substitution, the closing quote, an escaped character, or other text. */
const QUOTED_TOKEN = /\$\(|["`]|\\.|[^"`\\$]+|./sy;
/** These pass their input on, and decide nothing. */
const DISPLAY_FILTERS = new Set(['tee', 'cat', 'head', 'tail']);
const MAX_NESTING = 20;

/** Lists the simple commands of a POSIX shell script in the order in which they start. It accepts any text. */
export function parseShellCommands(script: string): SimpleCommand[] {
  const commands: SimpleCommand[] = [];
  let offset = 0;

  function readToken(pattern: RegExp): string {
    pattern.lastIndex = offset;
    const token = pattern.exec(script)?.[0] ?? '';
    offset += token.length;
    return token;
  }

  function parseList(terminator: string | null, subshells: number[], isSubstituted: boolean): void {
    let words: string[] = [];
    let word: string | null = null;
    let redirection: string | null = null;
    let isRedirected = false;
    let isQuoted = false;
    let upstream: SimpleCommand[] = [];

    function endWord(): void {
      if (word === null) return;
      if (redirection === null) words.push(word);
      else if (/^[1&]?>/.test(redirection) && !word.startsWith('/dev/')) isRedirected = true;
      word = null;
      redirection = null;
    }
    function endCommand(isPiped: boolean): void {
      endWord();
      const command = { words, isOutputRead: isSubstituted || isRedirected, subshells };
      if (words[0] !== undefined) commands.push(command);
      if (!DISPLAY_FILTERS.has(words[0] ?? '')) for (const source of upstream.splice(0)) source.isOutputRead = true;
      if (isPiped) upstream.push(command);
      else upstream = [];
      words = [];
      isRedirected = false;
    }

    while (offset < script.length) {
      const token = readToken(isQuoted ? QUOTED_TOKEN : TOKEN);
      if (token === terminator && !isQuoted) break;
      if (['$(', '`'].includes(token) || (!isQuoted && ['<(', '('].includes(token))) {
        const isSubstitution = token !== '(';
        if (subshells.length < MAX_NESTING) {
          parseList(token === '`' ? '`' : ')', [...subshells, offset], isSubstituted || isSubstitution);
        }
        if (isSubstitution) word = `${word ?? ''}$_`;
      } else if (token === '"') {
        isQuoted = !isQuoted;
        word ??= '';
      } else if (token.startsWith('\\')) word = token === '\\\n' ? word : (word ?? '') + token.slice(1);
      else if (isQuoted) word += token;
      else if (/^([;&\n)]|&&|\|[|&]?)$/.test(token)) endCommand(token === '|' || token === '|&');
      else if (/^(\s|\d?>&)/.test(token) || (token.startsWith('#') && word === null)) endWord();
      else if (/^[\d&]?[<>]/.test(token)) {
        endWord();
        redirection = token;
      } else word = (word ?? '') + (token.startsWith("'") ? token.slice(1, -1) : token);
    }
    endCommand(false);
  }

  parseList(null, [], false);
  return commands;
}
