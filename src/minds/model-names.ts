/** Strips the provider prefix, snapshot date and context suffix, which do not identify a different model. */
export const normalizeModelName = (name: string): string =>
  name
    .trim()
    .toLowerCase()
    .replace(/^.*\//, '')
    .replace(/^([a-z-]+\.)?anthropic\./, '')
    .replace(/\[\w+\]$/, '')
    .replace(/-v\d+(:\d+)?$/, (suffix, _, __, fullName: string) => (fullName.startsWith('claude') ? '' : suffix))
    .replace(/[-@](\d{8}|\d{4}-\d\d-\d\d|latest)$/, '')
    .replace(/(?<=\d)\.(?=\d)/g, '-');

export const isSameModel = (left: string, right: string) => normalizeModelName(left) === normalizeModelName(right);

/** Returns why a review by `servedModels` is not a valid verdict, or null if it is valid. */
export function findReviewModelViolation(
  servedModels: readonly string[],
  expectedModel: string | null,
  doerModels: readonly string[],
): string | null {
  const unexpectedModel = expectedModel && servedModels.find((model) => !isSameModel(model, expectedModel));
  if (unexpectedModel) return `the review was served by ${unexpectedModel}, not by the configured ${expectedModel}`;
  const sharedModel = servedModels.find((model) => doerModels.some((doerModel) => isSameModel(model, doerModel)));
  return sharedModel ? `the review was served by ${sharedModel}, the doer's own model` : null;
}
