import { execFileSync } from 'node:child_process';
import { appendFileSync, linkSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { spawnXmesh } from '../test/helpers/service/xmesh.ts';
import { computeMedian, measureEachMs, type ResultRow, readResidentMb, withMaximumRatio } from './measure.ts';

const WORDS =
  'the of and to in a is that for it as with on be by at this from or an are which table row index Rows Backfill'.split(
    ' ',
  );
// grep is fastest on the first, whose last letter is nowhere else in the text.
const NEEDLES = ['ROLLBACK', 'the table is dry'];

const generateProse = (bytes: number) =>
  Array.from(
    { length: bytes / 4 },
    (_, index) => WORDS[Math.floor(Math.random() * WORDS.length)] + (index % 14 ? ' ' : '.\n'),
  )
    .join('')
    .slice(0, bytes);

/** Through `xmesh check`, start-up included. The needle is the last line. A document is also searched for a status line. */
export async function measureGrading(): Promise<ResultRow[]> {
  const cwd = mkdtempSync(join(tmpdir(), 'xmesh-grading-'));
  const env = { PATH: process.env.PATH, HOME: cwd, XMESH_TEAM_ROOT: `${cwd}-root` };
  const measureMedianMs = async (work) => computeMedian(await measureEachMs(5, work));
  let peakMb = 0;
  async function runCheck(file: string, needle: string): Promise<void> {
    const child = await spawnXmesh(['check', `CHECK: contains ${file} ${needle}`], env, { cwd });
    const memorySampler = setInterval(() => {
      peakMb = Math.max(peakMb, readResidentMb([child.pid], 'VmHWM'));
    }, 20);
    const { code, stderr } = await child.closed;
    clearInterval(memorySampler);
    if (code !== 0) throw new Error(`xmesh check failed: ${stderr}`);
  }

  const rows = [];
  const megabyte = generateProse(1_000_000);
  for (const [file, megabytes] of [
    ['tenth.log', 100],
    ['whole.log', 1000],
  ]) {
    for (let index = 0; index < megabytes; index += 1) appendFileSync(join(cwd, file), megabyte);
    appendFileSync(join(cwd, file), `\n${NEEDLES.join(' ')}\n`);
  }
  await runCheck('tenth.log', NEEDLES[0]);
  const smallFilePeakMb = peakMb;
  linkSync(join(cwd, 'whole.log'), join(cwd, 'whole.md'));
  for (const needle of NEEDLES) {
    const baseline = await measureMedianMs(() => execFileSync('grep', ['-F', needle, 'whole.log'], { cwd }));
    for (const file of ['whole.log', 'whole.md']) {
      const measure = `\`contains ${file} ${needle}\` on 1 GB, against \`grep -F\``;
      rows.push(
        withMaximumRatio(3, {
          measure,
          ours: await measureMedianMs(() => runCheck(file, needle)),
          baseline,
          unit: 'ms',
        }),
      );
    }
  }
  rows.push(
    withMaximumRatio(1.5, {
      measure: 'its peak memory, 1 GB against 100 MB',
      ours: peakMb,
      baseline: smallFilePeakMb,
      unit: 'MB',
    }),
  );
  rmSync(cwd, { recursive: true });
  return rows;
}
