import { useQueryClient } from '@tanstack/react-query';
import { type KeyboardEvent, type MouseEvent, useLayoutEffect, useRef, useState } from 'react';
import { flushSync } from 'react-dom';
import { invalidateQueries } from '../../api/invalidation.ts';
import { createIdempotencyKey } from '../../api/session.ts';
import { useFormMutation } from '../../hooks/use-form-mutation.ts';
import { isCharacterKey, pauseShortcuts } from '../../lib/shortcuts.ts';
import { ErrorNotice, WarningNotice } from '../notices.tsx';
import type { StationAction } from './action-buttons.tsx';

type ConfirmationDialogProps = {
  action: StationAction;
  subject: string;
  /** Why the action can no longer be confirmed, or null. */
  conflict: string | null;
  onDone?: () => void;
  onClose: () => void;
};

/** The second click of a double click may hit the Confirm button of the dialog that the first click opened. */
const ignoreDoubleClick = (event: MouseEvent) => event.detail > 1 && event.preventDefault();

/**
 * Every character typed while it is open goes to the note field, and Enter is the only key that confirms. A key that is
 * still held from before it opened does nothing. It stays open on a `conflict`, so that the note is not lost.
 */
export function ConfirmationDialog({ action, subject, conflict, onDone, onClose }: ConfirmationDialogProps) {
  const dialogRef = useRef<HTMLDialogElement>(null);
  const noteInputRef = useRef<HTMLInputElement>(null);
  const hasNewKeyPress = useRef(false);
  const [idempotencyKey] = useState(createIdempotencyKey);
  const [note, setNote] = useState('');
  const queryClient = useQueryClient();
  const { handleSubmit, isPending, error } = useFormMutation(runAction);
  useLayoutEffect(() => {
    const element = dialogRef.current;
    element?.showModal();
    noteInputRef.current?.focus();
    return () => {
      // A navigation removed the open dialog, and the user may still be typing its note.
      if (element?.open) pauseShortcuts();
    };
  }, []);

  /** The `close` event is asynchronous, and the next key must be able to open another dialog. */
  function closeDialog() {
    dialogRef.current?.close();
    onClose();
  }
  function handleKeyDown(event: KeyboardEvent) {
    if (!event.repeat) hasNewKeyPress.current = true;
    else if (!hasNewKeyPress.current || event.key === 'Enter') event.preventDefault();
    if (event.key === 'Escape') {
      event.preventDefault();
      if (!isPending) closeDialog();
    } else if (isCharacterKey(event.nativeEvent)) {
      noteInputRef.current?.focus();
      // The dialog closes when the request ends, which may be in the middle of this text.
      if (isPending) pauseShortcuts();
    }
  }
  async function runAction() {
    await action.run({ note: note.trim(), idempotencyKey });
    flushSync(() => {
      closeDialog();
      onDone?.();
    });
    invalidateQueries(queryClient);
  }

  return (
    <dialog
      ref={dialogRef}
      aria-label={action.label}
      onClose={onClose}
      onCancel={(event) => isPending && event.preventDefault()}
      onKeyDown={handleKeyDown}
    >
      <form onSubmit={conflict ? (event) => event.preventDefault() : handleSubmit}>
        <h2>{action.label}</h2>
        {subject && <p className="subject">{subject}</p>}
        <p className="muted">{action.consequence}</p>
        <label>
          Note <small>{action.noteHint}</small>
          <input
            ref={noteInputRef}
            value={note}
            maxLength={2000}
            readOnly={isPending}
            onChange={(event) => setNote(event.target.value)}
          />
        </label>
        {conflict && !isPending ? <WarningNotice>{conflict}</WarningNotice> : <ErrorNotice error={error} />}
        <footer>
          <button
            type="submit"
            className="primary"
            aria-disabled={isPending || conflict !== null}
            onClick={ignoreDoubleClick}
          >
            Confirm <kbd>Enter</kbd>
          </button>
          <button type="button" disabled={isPending} onClick={closeDialog}>
            Cancel <kbd>Esc</kbd>
          </button>
        </footer>
      </form>
    </dialog>
  );
}
