import { useMutation } from '@tanstack/react-query';
import type { FormEvent } from 'react';

/** Runs `mutationFn` when a form is submitted. A submission is ignored while the previous one is pending. */
export function useFormMutation(mutationFn: () => Promise<void>) {
  // The function is passed as the variable, so that it sees the form's values as they were at submission.
  const { mutate, isPending, error } = useMutation({ mutationFn: (submit: typeof mutationFn) => submit() });
  function handleSubmit(event: FormEvent) {
    event.preventDefault();
    if (!isPending) mutate(mutationFn);
  }
  return { handleSubmit, isPending, error };
}
