import { useState } from 'react';
import { signIn } from '../api/session.ts';
import { ScreenHeading } from '../components/layout.tsx';
import { ErrorNotice } from '../components/notices.tsx';
import { Brand } from '../components/shell/brand.tsx';
import { useFormMutation } from '../hooks/use-form-mutation.ts';

export function SignInScreen({ sessionError }: { sessionError: Error | null }) {
  const [passcode, setPasscode] = useState('');
  const { handleSubmit, isPending, error } = useFormMutation(() => signIn(passcode));
  // Only the message is shown: the error's `hint` is meant for API clients.
  const displayedError = error ?? sessionError;
  return (
    <main className="sign-in">
      <form className="panel form" onSubmit={handleSubmit}>
        <Brand />
        <ScreenHeading title="Sign in to the Station">
          Open the link that <code>xmesh station</code> prints, or give a passcode. The operator's is in{' '}
          <code>~/.xmesh/passcode</code>, or in <code>xmesh/passcode</code> under a team root.
        </ScreenHeading>
        <label>
          Passcode
          <input
            type="password"
            required
            autoComplete="current-password"
            value={passcode}
            onChange={({ target }) => setPasscode(target.value)}
          />
        </label>
        <ErrorNotice error={displayedError && new Error(displayedError.message)} />
        <button type="submit" className="primary" disabled={isPending}>
          Sign in
        </button>
      </form>
    </main>
  );
}
