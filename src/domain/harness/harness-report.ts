import { toUsd } from '../budget/cost.ts';

const Z_95 = 1.96;

/** The 95% Wilson score interval, which remains valid for small samples and for rates near 0 or 1. */
export function computeWilsonInterval(successCount: number, trialCount: number): { low: number; high: number } {
  const rate = successCount / trialCount;
  const weight = Z_95 ** 2 / trialCount;
  const center = (rate + weight / 2) / (1 + weight);
  const margin = Math.sqrt(weight * rate * (1 - rate) + weight ** 2 / 4) / (1 + weight);
  return { low: successCount === 0 ? 0 : center - margin, high: successCount === trialCount ? 1 : center + margin };
}

type CountsByName = Readonly<Record<string, number>>;

function buildHarnessGroup(stamp: string, counts: CountsByName) {
  const { bookings = 0, matched = 0, breaks = 0, objections = 0, approvals = 0, microUsd = 0, unpriced = 0 } = counts;
  return {
    stamp,
    bookings,
    matched,
    breaks,
    objections,
    approvals,
    matchedRate: matched / bookings,
    matchedRateInterval: computeWilsonInterval(matched, bookings),
    usdPerMatched: matched === 0 || unpriced > 0 ? null : toUsd(Math.round(microUsd / matched)),
  };
}

/** One group per stamp, in order of use. `currentStamp` is last, even if it is an earlier stamp that was restored. */
export function buildHarnessGroups(counters: readonly { subject: string[]; value: number }[], currentStamp: string) {
  const countsByStamp = new Map<string, CountsByName>();
  for (const { subject, value } of counters) {
    const [stamp = '', name = ''] = subject;
    countsByStamp.set(stamp, { ...countsByStamp.get(stamp), [name]: value });
  }
  const getMeanSeq = ({ seqSum = 0, bookings = 1 }: CountsByName) => seqSum / bookings;
  return [...countsByStamp]
    .filter(([, { bookings }]) => bookings)
    .sort(
      ([leftStamp, leftCounts], [rightStamp, rightCounts]) =>
        Number(leftStamp === currentStamp) - Number(rightStamp === currentStamp) ||
        getMeanSeq(leftCounts) - getMeanSeq(rightCounts),
    )
    .map(([stamp, counts]) => buildHarnessGroup(stamp, counts));
}
