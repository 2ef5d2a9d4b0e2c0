import type { ServiceLogger } from '../../common/logger.ts';
import { type BlotterEvent, formatPageId } from '../../domain/events/events.ts';

type LogEntry = [level: keyof ServiceLogger, message: string, fields: object];

function toLogEntry({ seq, mission, body }: BlotterEvent): LogEntry | null {
  switch (body.kind) {
    case 'offer':
      return ['info', 'offered', { mission, by: body.offer.by, trigger: body.offer.trigger }];
    case 'booking':
      return [
        body.cause ? 'warn' : 'info',
        'booked',
        { mission, status: body.status, cause: body.cause, reason: body.reason },
      ];
    case 'verdict':
      return ['info', 'reviewed', { mission, seat: body.seat, verdict: body.verdict }];
    case 'ruling':
      return ['info', 'ruled', { mission, verdict: body.verdict, by: body.by }];
    case 'page': {
      const { kind: _kind, linesHash: _hash, ...counts } = body;
      return [body.warning ? 'warn' : 'info', 'end of day', { page: formatPageId(seq), ...counts }];
    }
    case 'budget': {
      const { channel, pair, until } = body;
      return body.tripped
        ? ['warn', 'budget tripped', { channel, pair, until }]
        : ['info', 'budget recovered', { channel, pair }];
    }
    case 'pause':
      return ['warn', 'vendor paused', { vendor: body.vendor, waitsFor: body.reason, until: body.until }];
    case 'unpause':
      return ['info', 'the login works again', { vendor: body.vendor }];
    default:
      return null;
  }
}

/** Logs `event` if its kind has a log entry. */
export function logEvent(log: ServiceLogger, event: BlotterEvent): void {
  const entry = toLogEntry(event);
  if (!entry) return;
  const [level, message, fields] = entry;
  log[level](fields, message);
}
