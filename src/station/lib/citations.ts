const MAX_CITED_STEPS = 12;
const CITATION_PATTERN = /\bsteps?\s*#?\d+(?:(?:\s*[-–&]\s*|,\s*(?:and\s+)?|\s+(?:and|to|through)\s+)#?\d+)*/gi;
const RANGE_PATTERN = /(\d+)(?:\s*(?:[-–]|to|through)\s*#?(\d+))?/gi;

/** Returns the evidence step numbers that `text` cites, as "step 3", "steps 3 and 5" or "steps 3-5". */
export function parseCitedSteps(text: string): number[] {
  const stepNumbers = new Set<number>();
  for (const [citation] of text.matchAll(CITATION_PATTERN)) {
    const ranges = [...citation.matchAll(RANGE_PATTERN)];
    // In "step 3, 12 tests fail" the second number is not a step number.
    for (const [, firstStep, lastStep = firstStep] of /^steps/i.test(citation) ? ranges : ranges.slice(0, 1)) {
      const length = Math.min(MAX_CITED_STEPS, Math.max(1, Number(lastStep) - Number(firstStep) + 1));
      for (let offset = 0; offset < length; offset++) stepNumbers.add(Number(firstStep) + offset);
    }
  }
  return [...stepNumbers].slice(0, MAX_CITED_STEPS);
}
