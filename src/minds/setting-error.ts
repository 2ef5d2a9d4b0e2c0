import { ServiceError } from '../common/errors.ts';

export const createSettingError = (message: string, hint?: string): ServiceError =>
  new ServiceError('invalid', 'bad-setting', message, hint);
