import { z } from 'zod';
import { ServiceError } from '../../common/errors.ts';
import { roleSchema, rulingVerdictSchema } from '../events/events.ts';

/** The `subject` of an `end-of-day` command, which concerns no single mission. */
export const END_OF_DAY_SUBJECT = 'end-of-day';

const commandSchema = z.object({
  action: z.enum(['ruling', 'replay', 'abandon', 'end-of-day']),
  /** The mission's key, or `END_OF_DAY_SUBJECT`. */
  subject: z.string(),
  /** The credential that made the request. */
  actor: z.object({ name: z.string(), role: roleSchema }),
  /** Set on a ruling. */
  verdict: rulingVerdictSchema.optional(),
  /** The salted SHA-256 of the rest of the request, such as a note or an offer's text. It is unique to the command. */
  inputHash: z.string(),
  /** An ISO 8601 time. A commit that begins later refuses the command. */
  expiresAt: z.string(),
});
export const signedCommandSchema = z.object({ command: commandSchema, signature: z.string() });

/** A request that reaches the blotter through a workflow. Anyone who can open the Temporal UI can read it. */
export type MissionCommand = z.infer<typeof commandSchema>;
export type CommandAction = MissionCommand['action'];
/** Temporal's port has no login, so a command counts only with the signature of the deployment's key. */
export type SignedCommand = z.infer<typeof signedCommandSchema>;

/** Parsing puts the keys in the schema's order, so the text does not depend on how `command` was serialized. */
export const formatSignedCommandText = (command: MissionCommand): string =>
  `xmesh-command-v1 ${JSON.stringify(commandSchema.parse(command))}`;

export function createExpiredCommandError({ action, expiresAt }: MissionCommand): ServiceError {
  const message = `Temporal did not deliver the ${action} command before its expiry at ${expiresAt}, so nothing was recorded.`;
  return new ServiceError('unavailable', 'temporal-unavailable', message, 'Try again.');
}

export function assertCommandNotExpired(command: MissionCommand, nowMs: number): void {
  if (nowMs > Date.parse(command.expiresAt)) throw createExpiredCommandError(command);
}
