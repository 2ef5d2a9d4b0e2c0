/**
 * Finds a step that turns a passing prefix into a failing one. The prefix of `passingCount` steps is known to pass.
 * `testPrefix` is called once if all `stepCount` steps pass, and otherwise at most 1 + ⌈log₂ of the untested count⌉ times.
 */
export async function findFailingStep<Failure>(
  stepCount: number,
  passingCount: number,
  testPrefix: (length: number) => Promise<Failure | null>,
): Promise<{ index: number; failure: Failure } | null> {
  let failure = stepCount > passingCount ? await testPrefix(stepCount) : null;
  if (failure === null) return null;
  let [passingLength, failingLength] = [passingCount, stepCount];
  while (failingLength - passingLength > 1) {
    const length = Math.floor((passingLength + failingLength) / 2);
    const result = await testPrefix(length);
    if (result === null) passingLength = length;
    else [failingLength, failure] = [length, result];
  }
  return { index: passingLength, failure };
}
