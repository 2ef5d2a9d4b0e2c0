import { openScriptedCoordinator } from '../test/helpers/scripted-coordinator.ts';

const MISSIONS_PER_COMMIT = 250;
const MISSIONS_PER_PAGE = 1000;

const VERBS = ['Plan', 'Document', 'Refactor', 'Test', 'Speed up', 'Migrate', 'Harden'];
const FEATURES = 'billing search checkout session export webhook invoice catalogue ledger upload login'.split(' ');
const COMPONENTS = 'schema cache queue client parser scheduler index importer report limiter router store job'.split(
  ' ',
);
const CONSTRAINTS = [
  'with a rollback',
  'without downtime',
  'behind a flag',
  'for the next release',
  'and keep the old API',
];

/** The lengths of the lists share no factor, so 5,005 intents pass before one repeats. */
function buildMissionScript(index: number) {
  const pickWord = (words: string[]) => words[index % words.length];
  const percentile = (index * 37) % 100;
  return {
    intent: `${pickWord(VERBS)} the ${pickWord(FEATURES)} ${pickWord(COMPONENTS)} ${pickWord(CONSTRAINTS)} (scripted mission ${index})`,
    doerOutcome: percentile < 4 ? 'crashed' : percentile < 9 ? 'failing' : 'passing',
    verdict: percentile >= 96 ? 'silent' : percentile >= 89 ? 'object' : 'approve',
    cost: {
      input: 9000 + (index % 977),
      cached: 4000,
      cacheWrite: 0,
      output: 700 + (index % 331),
      usd: (5 + (index % 41)) / 100,
    },
  };
}

// An odd multiplier spreads the keys over their index as random ones would be, and never repeats one.
const getMissionKey = (index: number) =>
  `mission-${(Math.imul(index + 1, 0x9e3779b1) >>> 0).toString(16).padStart(8, '0')}`;

/**
 * Fills a new root with scripted, signed and reviewed missions: of each hundred, 80 match, 12 break, 4 fail and 4 get
 * no verdict. The first `settled` are on pages.
 */
export async function seedRoot(
  root: string,
  { missions, settled }: { missions: number; settled: number },
): Promise<void> {
  const coordinator = await openScriptedCoordinator(root);
  try {
    for (let seededCount = 0; seededCount < missions; ) {
      const batchEnd = Math.min(
        seededCount + MISSIONS_PER_COMMIT,
        missions,
        seededCount < settled ? settled : missions,
      );
      await coordinator.blotter.commit((transaction) => {
        for (let index = seededCount; index < batchEnd; index += 1)
          coordinator.runMissionUntilReviewed(transaction, getMissionKey(index), buildMissionScript(index));
      });
      seededCount = batchEnd;
      const endsPage = seededCount % MISSIONS_PER_PAGE === 0 || seededCount === Math.min(settled, missions);
      if (seededCount <= settled && endsPage) await coordinator.blotter.writePage(`page:seed-${seededCount}`, null);
    }
  } finally {
    await coordinator.close();
  }
}
