import type { BlotterTransaction } from '../src/blotter/write/transaction.ts';
import type { CallerRequest } from '../src/commands/caller-request.ts';
import type { CoordinatorContext } from '../src/commands/context.ts';
import { appendWithdrawal } from '../src/commands/missions/abandon.ts';
import { appendRequestedReplay } from '../src/commands/missions/replay.ts';
import type { CommandTypes, PendingCommands } from '../src/commands/pending-commands.ts';
import { appendRuling } from '../src/commands/settlement/ruling.ts';
import type { MissionState } from '../src/domain/mission/mission-state.ts';
import { assertCommandNotExpired, type SignedCommand } from '../src/domain/mission/signed-command.ts';

/** Verifies and commits the command of a signal, and returns the mission's state. An invalid command changes nothing. */
type CommandActivity = (key: string, command: SignedCommand) => Promise<MissionState>;

/** The coordinator's local activities, one for each command signal. */
export interface CommandActivities {
  applyRuling: CommandActivity;
  applyReplay: CommandActivity;
  applyAbandon: CommandActivity;
}

type MissionAction = 'ruling' | 'replay' | 'abandon';
type EventAppender<Action extends MissionAction> = (
  coordinator: CoordinatorContext,
  transaction: BlotterTransaction,
  request: CallerRequest,
  key: string,
  input: CommandTypes[Action]['input'],
) => Promise<CommandTypes[Action]['result']>;

export function createCommandActivities(
  coordinator: CoordinatorContext,
  pendingCommands: PendingCommands,
  loadMissionState: (key: string) => Promise<MissionState>,
): CommandActivities {
  function createActivity<Action extends MissionAction>(
    action: Action,
    appendEvents: EventAppender<Action>,
  ): CommandActivity {
    return async (key, signedCommand) => {
      const claimed = pendingCommands.claim(action, key, signedCommand);
      if (!claimed) return loadMissionState(key);
      const outcome = coordinator.blotter.commit((transaction) => {
        assertCommandNotExpired(claimed.command, transaction.nowMs);
        return appendEvents(coordinator, transaction, claimed.request, key, claimed.input);
      });
      claimed.reply(outcome);
      // A refusal goes to the caller only: its message can quote a note, and a retry must not apply the command.
      await Promise.allSettled([outcome]);
      return loadMissionState(key);
    };
  }

  return {
    applyRuling: createActivity('ruling', appendRuling),
    applyReplay: createActivity('replay', appendRequestedReplay),
    applyAbandon: createActivity('abandon', appendWithdrawal),
  };
}
