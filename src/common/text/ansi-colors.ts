// biome-ignore lint/suspicious/noControlCharactersInRegex: a colour code starts with one.
const ANSI_COLOR_CODE = /\u001b\[[\d;:]{0,64}m/g;

/** Many test runners emit color codes even to a pipe. Other escape sequences are kept, so a reader can see them. */
export const stripAnsiColors = (text: string): string => text.replace(ANSI_COLOR_CODE, '');
