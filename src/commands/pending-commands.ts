import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { sha256 } from '../domain/events/hash-chain.ts';
import {
  type CommandAction,
  createExpiredCommandError,
  formatSignedCommandText,
  type MissionCommand,
  type SignedCommand,
  signedCommandSchema,
} from '../domain/mission/signed-command.ts';
import { type Identity, verifySignature } from '../mesh/blocks/identity.ts';
import type { CallerRequest } from './caller-request.ts';
import type { AbandonInput } from './missions/abandon.ts';
import type { ReplayInput } from './missions/replay.ts';
import type { RulingInput } from './settlement/ruling.ts';

const COMMAND_LIFETIME_MS = 15_000;
const DELIVERY_ATTEMPT_COUNT = 6;

/** The JSON-serializable input of each command, and the result that its caller receives. */
export interface CommandTypes {
  ruling: { input: RulingInput; result: unknown };
  /** The result is the key of the new mission. */
  replay: { input: ReplayInput; result: string };
  abandon: { input: AbandonInput; result: unknown };
  /** The result is the seq of the page. */
  'end-of-day': { input: { naturalKey: string }; result: number };
}

interface CommandRequest<Action extends CommandAction> {
  action: Action;
  subject: MissionCommand['subject'];
  request: CallerRequest;
  input: CommandTypes[Action]['input'];
}

/** Signs a command and sends it to a workflow. Resolves once its events are durable, or rejects with its refusal. */
export type CommandSender = <Action extends CommandAction>(
  commandRequest: CommandRequest<Action>,
) => Promise<CommandTypes[Action]['result']>;

/** A verified command that one activity has taken. */
export interface ClaimedCommand<Action extends CommandAction>
  extends Pick<CommandRequest<Action>, 'request' | 'input'> {
  command: MissionCommand;
  /** Passes the outcome of the commit to the HTTP request that is waiting for it. */
  reply(outcome: Promise<CommandTypes[Action]['result']>): void;
}

export interface PendingCommands {
  /** Calls `deliver` until an activity claims the command. If none does before the expiry, none ever can. */
  send<Action extends CommandAction>(
    commandRequest: CommandRequest<Action>,
    deliver: (signedCommand: SignedCommand, isRetry: boolean) => Promise<unknown>,
  ): Promise<CommandTypes[Action]['result']>;
  /** Returns null unless `payload` is a pending command with a valid signature, this action and this subject (invariant 8). */
  claim<Action extends CommandAction>(action: Action, subject: string, payload: unknown): ClaimedCommand<Action> | null;
}

interface PendingInput {
  json: string;
  claimed: AbortController;
  outcome?: Promise<unknown>;
}

/**
 * Holds the input of each command in flight under its hash, which is all that the signal carries of it. The input is
 * kept off the append-only blotter, where a refused offer's text would stay for ever. It is deleted when the command is
 * claimed or expires, so a replayed signal, or one that arrives after a 503 or a restart, finds no input.
 */
export function createPendingCommands(identity: Identity, lifetimeMs = COMMAND_LIFETIME_MS): PendingCommands {
  const inputsByHash = new Map<string, PendingInput>();

  return {
    async send({ action, subject, request, input }, deliver) {
      // Without the salt, a short note could be guessed from its hash.
      const json = JSON.stringify({ salt: randomUUID(), request, input });
      const command: MissionCommand = {
        action,
        subject,
        actor: { name: request.caller.name, role: request.caller.role },
        ...('verdict' in input && { verdict: input.verdict }),
        inputHash: sha256(json),
        expiresAt: new Date(Date.now() + lifetimeMs).toISOString(),
      };
      const signedCommand = { command, signature: identity.sign(formatSignedCommandText(command)) };
      const pending: PendingInput = { json, claimed: new AbortController() };
      const { signal } = pending.claimed;

      inputsByHash.set(command.inputHash, pending);
      for (let attempt = 0; attempt < DELIVERY_ATTEMPT_COUNT && !signal.aborted; attempt += 1) {
        deliver(signedCommand, attempt > 0).catch(() => {
          // The next attempt, or the expiry, handles a failed delivery.
        });
        await sleep(lifetimeMs / DELIVERY_ATTEMPT_COUNT, undefined, { signal }).catch(() => {
          // The command was claimed.
        });
      }
      inputsByHash.delete(command.inputHash);
      if (!pending.outcome) throw createExpiredCommandError(command);
      // `claim` accepts only this command's action, so the outcome has that action's result type.
      return pending.outcome as Promise<never>;
    },

    claim(action, subject, payload) {
      const { data: signedCommand } = signedCommandSchema.safeParse(payload);
      if (!signedCommand) return null;
      const { command, signature } = signedCommand;
      const pending = inputsByHash.get(command.inputHash);
      if (!pending || command.action !== action || command.subject !== subject) return null;
      if (!verifySignature(identity.publicKey, formatSignedCommandText(command), signature)) return null;

      inputsByHash.delete(command.inputHash);
      const { request, input } = JSON.parse(pending.json);
      return {
        command,
        request,
        input,
        reply(outcome) {
          pending.outcome = outcome;
          pending.claimed.abort();
        },
      };
    },
  };
}
