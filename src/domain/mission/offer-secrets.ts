import { ServiceError } from '../../common/errors.ts';
import type { Redactor } from '../../common/redaction.ts';

/** Throws if a field contains a value that `redact` replaces. The error names the field and never quotes its value. */
export function assertNoSecrets(
  fields: Record<string, string | readonly string[] | null | undefined>,
  redact: Redactor,
): void {
  for (const [fieldName, value] of Object.entries(fields)) {
    const text = [value ?? []].flat().join('\n');
    if (redact(text) === text) continue;
    const lines = text.split('\n');
    const position = lines.length > 1 ? ` on line ${lines.findIndex((line) => redact(line) !== line) + 1}` : '';
    throw new ServiceError(
      'invalid',
      'secret-in-offer',
      `\`${fieldName}\` contains a secret${position}: a passcode, or a key, token or password from the service's environment. Nothing was stored.`,
      'Remove the value, or use a short prefix of it. If it is not secret, start the service without the variable that holds it.',
    );
  }
}
