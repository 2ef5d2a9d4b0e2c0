const STATUS_BY_KIND = {
  invalid: 400,
  unauthenticated: 401,
  forbidden: 403,
  missing: 404,
  conflict: 409,
  'too-large': 413,
  unavailable: 503,
} as const;

/** An error for the API's caller. `code` is stable, `message` states the cause, and `hint` states the fix. */
export class ServiceError extends Error {
  override readonly name = 'ServiceError';
  readonly status: number;

  constructor(
    kind: keyof typeof STATUS_BY_KIND,
    readonly code: string,
    message: string,
    readonly hint?: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
    this.status = STATUS_BY_KIND[kind];
  }
}

export const getErrorMessage = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** A database error's message quotes the failed call, and has the cause on its last line. */
export const getErrorLastLine = (error: unknown): string => getErrorMessage(error).trim().split('\n').at(-1) ?? '';
