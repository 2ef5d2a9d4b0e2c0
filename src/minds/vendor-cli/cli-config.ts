import { existsSync, readFileSync } from 'node:fs';
import { z } from 'zod';
import { ServiceError } from '../../common/errors.ts';

/**
 * Reads a CLI's own configuration file; a missing file counts as empty. The flags that disable a user's hooks and MCP
 * servers also disable their provider and login, so each back end reads those settings and passes them explicitly.
 */
export function readCliConfig<T>(path: string, parse: (text: string) => unknown, schema: z.ZodType<T>): T {
  try {
    const text = existsSync(path) ? new TextDecoder().decode(readFileSync(path)) : '';
    return schema.parse(text.trim() ? parse(text) : {});
  } catch (error) {
    // The parser's error is neither quoted nor kept as the cause: it quotes the file, which may contain a key.
    const location = error instanceof z.ZodError ? ` at ${error.issues[0]?.path.join('.')}` : '';
    const message = `${path} cannot be read${location}, so the endpoint that it names is unknown`;
    throw new ServiceError('invalid', 'bad-agent-config', message, 'Fix the file, or choose another mind.');
  }
}
