import { ServiceError } from '../../common/errors.ts';

/** Rejects one value. `problem` completes a sentence whose subject is the key and its value. */
export function rejectValue(problem: string): never {
  throw new ServiceError('invalid', 'bad-config', problem);
}
