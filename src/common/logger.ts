type LogMethod = (fields: object, message: string) => void;

/** The subset of the service's logger that other modules depend on. */
export interface ServiceLogger {
  info: LogMethod;
  warn: LogMethod;
  error: LogMethod;
}
