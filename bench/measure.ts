import { readdirSync, readFileSync } from 'node:fs';

export type ResultRow = {
  measure: string;
  ours: number;
  baseline: number;
  unit: string;
  target: string;
  met: boolean | null;
};

export const IN_FLIGHT = 32;

export const withMinimumRatio = (ratio: number, row: Omit<ResultRow, 'target' | 'met'>): ResultRow => ({
  ...row,
  target: `≥ ${ratio}×`,
  met: row.ours >= ratio * row.baseline,
});

export const withMaximumRatio = (ratio: number, row: Omit<ResultRow, 'target' | 'met'>): ResultRow => ({
  ...row,
  target: `≤ ${ratio}×`,
  met: row.ours <= ratio * row.baseline,
});

export const withNoTarget = (row: Omit<ResultRow, 'target' | 'met'>): ResultRow => ({
  ...row,
  target: 'for scale',
  met: null,
});

export const computePercentile = (fraction: number, values: number[]): number =>
  values.toSorted((a, b) => a - b)[Math.min(values.length - 1, Math.floor(fraction * values.length))];

export const computeMedian = (values: number[]): number => computePercentile(0.5, values);

export async function measureMs(work: () => unknown): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** The times of `count` runs, one at a time. */
export async function measureEachMs(count: number, work: (index: number) => unknown): Promise<number[]> {
  const times = [];
  for (let index = 0; index < count; index += 1) times.push(await measureMs(() => work(index)));
  return times;
}

export type Pair = { ours: number; baseline: number };

/** The median of each side, over rounds in which the two take turns. */
export async function measureMedians(rounds: number, runRound: (index: number) => Promise<Pair>): Promise<Pair> {
  const pairs: Pair[] = [];
  for (let index = 1; index <= rounds; index++) pairs.push(await runRound(index));
  return {
    ours: computeMedian(pairs.map(({ ours }) => ours)),
    baseline: computeMedian(pairs.map(({ baseline }) => baseline)),
  };
}

/** Runs of `work` each second, with `IN_FLIGHT` at once. */
export async function measureRate(count: number, work: (index: number) => unknown): Promise<number> {
  let nextIndex = 0;
  const runUntilExhausted = async () => {
    while (nextIndex < count) await work(nextIndex++);
  };
  return (1000 * count) / (await measureMs(() => Promise.all(Array.from({ length: IN_FLIGHT }, runUntilExhausted))));
}

const readProcFile = (pid: number, file: string) => {
  try {
    return readFileSync(`/proc/${pid}/${file}`, 'utf8');
  } catch {
    return '';
  }
};

/** A process and its descendants. The benchmarks read /proc, so they run on Linux. */
export function listProcessTree(pid: number): number[] {
  const threads = readProcFile(pid, 'stat') ? readdirSync(`/proc/${pid}/task`) : [];
  const children = threads.flatMap((thread) => readProcFile(pid, `task/${thread}/children`).split(' ').filter(Boolean));
  return [pid, ...children.flatMap((child) => listProcessTree(Number(child)))];
}

const sumValues = (values: number[]) => values.reduce((total, value) => total + value, 0);

export const readResidentMb = (pids: number[], field = 'VmRSS'): number =>
  sumValues(pids.map((pid) => Number(new RegExp(`${field}:\\s*(\\d+)`).exec(readProcFile(pid, 'status'))?.[1] ?? 0))) /
  1024;

/** User and system time, which the kernel counts in hundredths of a second. */
export const readCpuMs = (pids: number[]): number =>
  10 *
  sumValues(
    pids.flatMap((pid) => (readProcFile(pid, 'stat').split(') ')[1] ?? '').split(' ').slice(11, 13).map(Number)),
  );
