/** Quotes `text` as one word of a POSIX shell command. */
export function quoteForShell(text: string): string {
  if (text.includes('\0')) throw new Error('an argument or an environment variable contains a NUL byte');
  return `'${text.replaceAll("'", `'\\''`)}'`;
}
