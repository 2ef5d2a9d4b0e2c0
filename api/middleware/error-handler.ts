import type { ErrorRequestHandler } from 'express';
import type { CoordinatorContext } from '../../src/commands/context.ts';
import { getErrorLastLine, getErrorMessage, ServiceError } from '../../src/common/errors.ts';

/** Returns null for an unexpected error. Express and its body parser set a 4xx `status` on client errors. */
function toServiceError(error: unknown): ServiceError | null {
  if (error instanceof ServiceError) return error;
  const { status } = (error ?? {}) as { status?: number };
  if (status === 413) {
    const hint = 'Put large content in a file in the workspace, and refer to that file.';
    return new ServiceError('too-large', 'too-large', 'The request body exceeds the limit of 1 MiB.', hint, {
      cause: error,
    });
  }
  if (!status || status >= 500) return null;
  const hint = 'Send UTF-8 JSON to a well-formed URL.';
  return new ServiceError('invalid', 'bad-request', getErrorMessage(error), hint, { cause: error });
}

export const createErrorHandler =
  ({ log, redact, team }: CoordinatorContext): ErrorRequestHandler =>
  (error, request, response, _next) => {
    const serviceError = toServiceError(error);
    if (!serviceError) log.error({ error, route: `${request.method} ${request.path}` }, 'a request failed');
    if (response.headersSent) {
      response.destroy();
      return;
    }
    const { status, code, message, hint } = serviceError ?? {
      status: 500,
      code: 'internal',
      message: `Internal server error: ${getErrorLastLine(error)}`,
      hint: "Try again. The service's log has the details.",
    };
    response.status(status).json({ error: { code, message: redact(message), hint }, ...(status === 401 && { team }) });
  };
