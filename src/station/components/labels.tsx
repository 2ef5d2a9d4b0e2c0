import { formatDateTime } from '../lib/format.ts';
import { getMissionHref } from '../lib/location.ts';

const STATUSES_BY_TONE = {
  success: ['matched', 'approve', 'approved', 'validated', 'current', 'fixed', 'landed'],
  danger: [
    'break',
    'late break',
    'object',
    'objected',
    'root-cause',
    'dismissed',
    'failed',
    'refused',
    'held',
    'conflict',
    'checks-failed',
    'landing-failed',
    'regressed',
    'still failing',
  ],
  warning: [
    'no-counterparty',
    'deferred',
    'silent',
    'unavailable',
    'unreadable',
    'unable',
    'unreviewed',
    'provisional-break',
    'approval card',
    'late',
    'flaky',
    'needs-commit',
  ],
  info: ['filling', 'pending', 'ready', 'queued'],
};

export const getTone = (status: string): string =>
  Object.entries(STATUSES_BY_TONE).find(([, statuses]) => statuses.includes(status))?.[0] ?? 'neutral';

export const Badge = ({ status, prefix }: { status: string; prefix?: string }) => (
  <span className={`badge ${getTone(status)}`}>
    {prefix && `${prefix} `}
    {status.replace('provisional-break', 'will break')}
  </span>
);

export const MissionLink = ({ missionKey }: { missionKey: string }) => (
  <a className="key" href={getMissionHref(missionKey)}>
    {missionKey}
  </a>
);

export const Timestamp = ({ value }: { value: string }) => (
  <time dateTime={value} title={value}>
    {formatDateTime(value)}
  </time>
);
