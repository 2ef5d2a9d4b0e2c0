import type { z } from 'zod';
import { getErrorMessage, ServiceError } from '../../src/common/errors.ts';
import { missionViewSchema } from '../../src/contract/mission-view.ts';
import { offerRequestSchema } from '../../src/domain/mission/offer.ts';

const MAX_ISSUES_SHOWN = 5;
const MAX_ISSUE_LENGTH = 300;

// Mission fields that the server assigns. They are accepted in an offer's body, and ignored.
const SERVER_ASSIGNED_FIELDS = new Set(
  ['agent', 'at', 'channel', ...Object.keys(missionViewSchema.shape)].filter(
    (field) => !(field in offerRequestSchema.shape) && field !== 'checks' && field !== 'hiddenChecks',
  ),
);

/** A missing or blank body is parsed as an empty object. */
export function parseJsonBody(bytes: Uint8Array | undefined): unknown {
  try {
    return JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes).trim() || '{}');
  } catch (error) {
    const hint = `Send a JSON object in UTF-8, as in curl -d '{"intent": "…"}'.`;
    throw new ServiceError('invalid', 'bad-json', `The body is not valid JSON: ${getErrorMessage(error)}`, hint, {
      cause: error,
    });
  }
}

/** A mission's `feedback` is a list of objects. That of a replay's request is text. */
const isServerAssigned = (field: string, value: unknown): boolean =>
  field === 'feedback'
    ? Array.isArray(value) && value.every((entry) => typeof entry === 'object')
    : SERVER_ASSIGNED_FIELDS.has(field);

export function omitServerAssignedFields(body: unknown): unknown {
  if (typeof body !== 'object' || body === null || Array.isArray(body)) return body;
  return Object.fromEntries(Object.entries(body).filter((entry) => !isServerAssigned(...entry)));
}

/** Validates a body or a query. An unknown field is an error, since ignoring a misspelt one would drop its value. */
export function validateInput(schema: z.ZodType, input: unknown, part: 'body' | 'query'): unknown {
  const parsed = schema.safeParse(input, {
    error: (issue) => (issue.code === 'invalid_type' && issue.input === undefined ? 'it is required' : undefined),
  });
  if (parsed.success) return parsed.data;
  const issueMessages = parsed.error.issues.slice(0, MAX_ISSUES_SHOWN).map(({ path, message }) => {
    const fieldPrefix = path.length > 0 ? `\`${path.join('.')}\`: ` : '';
    return fieldPrefix + message.slice(0, MAX_ISSUE_LENGTH);
  });
  const fields = 'shape' in schema ? Object.keys(schema.shape as object) : [];
  const hint = fields.length > 0 ? `The ${part} takes: ${fields.join(', ')}.` : `This route takes no ${part}.`;
  throw new ServiceError('invalid', `bad-${part}`, `Bad input: ${issueMessages.join('; ')}.`, hint);
}
