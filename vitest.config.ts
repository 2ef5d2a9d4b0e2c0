import { defineConfig } from 'vitest/config';
import { BaseSequencer, type TestSpecification } from 'vitest/node';

const SLOWEST_DIRECTORIES_FIRST = ['/test/e2e/', '/test/integration/', '/test/unit/'];
const getDirectoryIndex = ({ moduleId }: TestSpecification) =>
  SLOWEST_DIRECTORIES_FIRST.findLastIndex((directory) => moduleId.includes(directory));

/** A fresh clone has no recorded durations, and by size alone a small, slow file would run last beside idle workers. */
class SlowestFirstSequencer extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    return (await super.sort(files)).toSorted((left, right) => getDirectoryIndex(left) - getDirectoryIndex(right));
  }
}

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: 'test/helpers/global-setup.ts',
    testTimeout: 60_000,
    hookTimeout: 120_000,
    // The tests wait for leases and timeouts so often that two workers leave a third of two cores idle.
    maxWorkers: 3,
    sequence: { sequencer: SlowestFirstSequencer },
  },
});
