import { useEffect } from 'react';
import { createStore } from '../../lib/store.ts';

const TOAST_DURATION_MS = 8000;

type ToastMessage = { text: string; href?: string; warnings: string[] };
const toastStore = createStore<ToastMessage | null>(null);

/** Shows an action's result. With `warnings`, the toast stays until it is closed or replaced. */
export const showToast = (text: string, href?: string, warnings: string[] = []): void =>
  toastStore.set({ text, href, warnings });

export function Toast() {
  const toast = toastStore.useValue();
  useEffect(() => {
    const timer = toast?.warnings.length === 0 ? setTimeout(toastStore.set, TOAST_DURATION_MS, null) : undefined;
    return () => clearTimeout(timer);
  }, [toast]);
  return (
    <div role="status">
      {toast && (
        <div className="toast">
          <p>
            {toast.text} {toast.href && <a href={toast.href}>Open</a>}
          </p>
          {toast.warnings.map((warning) => (
            <p key={warning}>{warning}</p>
          ))}
          {toast.warnings.length > 0 && (
            <button type="button" onClick={() => toastStore.set(null)}>
              Close
            </button>
          )}
        </div>
      )}
    </div>
  );
}
