import { useState } from 'react';
import type { MissionView } from '../../../contract/mission-view.ts';
import { describeDecisions } from '../../../domain/mission/decisions.ts';
import { useShortcuts } from '../../lib/shortcuts.ts';
import { ConfirmationDialog } from './confirmation-dialog.tsx';

export type StationAction = {
  label: string;
  /** One key, or a sequence that starts with a colon. */
  shortcut?: string;
  tone?: 'success' | 'danger' | 'primary';
  /** The action's effect, shown in the confirmation dialog. */
  consequence: string;
  /** Tells the user where the note is stored. */
  noteHint: string;
  run: (input: { note: string; idempotencyKey: string }) => Promise<void>;
};

type ActionButtonsProps = {
  actions: StationAction[];
  subject: string;
  /** The tag that `actions` were built with. */
  decisionTag?: string;
  /** The mission that they act on, once it has loaded. */
  mission?: MissionView;
  onDone?: () => void;
};
type SelectedAction = { action: StationAction } & Pick<ActionButtonsProps, 'decisionTag' | 'onDone'>;

function describeConflict(selected: SelectedAction, { actions, mission }: ActionButtonsProps): string | null {
  if (mission && mission.decisionTag !== selected.decisionTag)
    return `The mission has changed, and this can no longer be done. ${describeDecisions(mission)}`;
  const isAvailable = actions.some(({ label }) => label === selected.action.label);
  return isAvailable ? null : `${selected.action.label} does not apply to the mission in its current state.`;
}

/** Binds the shortcuts of `actions`. The dialog keeps the action as it was when selected, even if `actions` changes. */
export function useActions(props: ActionButtonsProps) {
  const { actions, subject, decisionTag, onDone } = props;
  const [selected, setSelected] = useState<SelectedAction | null>(null);
  const selectAction = (action: StationAction) =>
    setSelected((previous) => previous ?? { action, decisionTag, onDone });
  useShortcuts(
    Object.fromEntries(
      actions.flatMap((action) => (action.shortcut ? [[action.shortcut, () => selectAction(action)]] : [])),
    ),
  );
  return {
    buttons: (
      <div className="actions">
        {actions.map((action) => (
          <button
            key={action.label}
            type="button"
            className={action.tone}
            aria-keyshortcuts={action.shortcut?.length === 1 ? action.shortcut : undefined}
            onClick={() => selectAction(action)}
          >
            {action.label} {action.shortcut && <kbd>{action.shortcut}</kbd>}
          </button>
        ))}
      </div>
    ),
    dialog: selected && (
      <ConfirmationDialog
        action={selected.action}
        subject={subject}
        conflict={describeConflict(selected, props)}
        onDone={selected.onDone}
        onClose={() => setSelected(null)}
      />
    ),
  };
}

/** Renders a button for each action. An action runs only after confirmation. */
export function ActionButtons(props: ActionButtonsProps) {
  const { buttons, dialog } = useActions(props);
  return (
    <>
      {buttons}
      {dialog}
    </>
  );
}
