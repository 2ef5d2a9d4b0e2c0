const DURATION_UNITS: [string, number][] = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
  ['s', 1000],
];

/** Never formats an unknown amount (`null`) or a fraction of a cent as $0 (invariant 10). */
export function formatUsd(amount: number | null): string {
  if (amount === null) return 'unknown';
  return amount > 0 && amount < 0.01
    ? '<$0.01'
    : amount.toLocaleString('en-US', { style: 'currency', currency: 'USD' });
}

export const formatNumber = (amount: number | null): string => amount?.toLocaleString('en-US') ?? 'unknown';
export const formatCount = (amount: number, noun: string): string =>
  `${formatNumber(amount)} ${noun}${amount === 1 ? '' : 's'}`;
export const formatPercent = (rate: number): string => `${Math.round(rate * 100)}%`;
export const getFirstLine = (text: string): string => text.trim().split('\n', 1)[0] ?? '';

export function formatDuration(durationMs: number): string {
  const [unit, unitMs] = DURATION_UNITS.find(([, minimumMs]) => durationMs >= minimumMs) ?? ['ms', 1];
  return `${Number((durationMs / unitMs).toFixed(1))} ${unit}`;
}

const dateTimeFormat = new Intl.DateTimeFormat(undefined, {
  month: 'short',
  day: 'numeric',
  hour: '2-digit',
  minute: '2-digit',
  hourCycle: 'h23',
});
export const formatDateTime = (timestamp: string): string => dateTimeFormat.format(new Date(timestamp));
