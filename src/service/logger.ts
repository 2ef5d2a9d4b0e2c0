import { pino } from 'pino';
import type { ServiceLogger } from '../common/logger.ts';
import { type Redactor, redactUrlPasswords } from '../common/redaction.ts';

type LogRecord = { time: string; level: string; msg: string } & Record<string, unknown>;
type LogSink = { isTTY?: boolean; write(text: string): unknown; on(event: 'error', listener: () => void): unknown };

function formatForTerminal({ time, level, msg, ...fields }: LogRecord): string {
  const pairs = Object.entries(fields).map(([name, value]) => `${name}=${JSON.stringify(value)}`);
  const line = [new Date(time).toTimeString().slice(0, 8), level.toUpperCase().padEnd(5), msg, ...pairs].join(' ');
  // Fields contain agents' text, whose control characters must not reach the terminal.
  return line.replace(/\p{Cc}/gu, ' ');
}

/** Creates a logger that writes JSON lines, or human-readable lines if `sink` is a terminal. */
export function createLogger(redact: Redactor, sink: LogSink = process.stderr): ServiceLogger {
  sink.on('error', () => {
    // A full disk or a closed pipe drops log lines, and must not crash the service.
  });
  const writeRecord = (json: string) => {
    // Each string is redacted after parsing, since JSON escaping would hide a secret that contains a quote.
    const entry: LogRecord = JSON.parse(json, (_name, value) =>
      typeof value === 'string' ? redactUrlPasswords(redact(value)) : value,
    );
    sink.write(`${sink.isTTY ? formatForTerminal(entry) : JSON.stringify(entry)}\n`);
  };
  return pino(
    {
      base: null,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (level) => ({ level }) },
      serializers: { err: pino.stdSerializers.err, error: pino.stdSerializers.err },
    },
    { write: writeRecord },
  );
}
