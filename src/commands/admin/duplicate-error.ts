import { ServiceError } from '../../common/errors.ts';

export const createDuplicateError = (subject: string, hint = 'Choose another name.') =>
  new ServiceError('conflict', 'duplicate', `${subject} already exists.`, hint);
