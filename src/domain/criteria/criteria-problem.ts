/** An `error` refuses the offer. A `warning` is for text that may be intended as written. */
export type CriteriaProblem = { severity: 'error' | 'warning'; cause: string; fix: string };

export const createError = (cause: string, fix: string): CriteriaProblem => ({ severity: 'error', cause, fix });
export const createWarning = (cause: string, fix: string): CriteriaProblem => ({ severity: 'warning', cause, fix });

const MAX_EXCERPT_LENGTH = 200;

/** `text` in quotation marks, truncated to fit in a one-line message. */
export const quoteExcerpt = (text: string): string =>
  `“${text.length > MAX_EXCERPT_LENGTH ? `${text.slice(0, MAX_EXCERPT_LENGTH).replace(/[\ud800-\udbff]$/, '')}…` : text}”`;
