import type { GradedCheck } from './criteria.ts';

/** Whether the check failed for a cause that a doer can correct. */
export const hasFailedOnDelivery = ({ passed, environmentProblem }: GradedCheck): boolean =>
  !passed && environmentProblem === undefined;

export const formatEnvironmentProblem = ({ environmentProblem }: GradedCheck): string | undefined =>
  environmentProblem && `The environment caused this failure, not the delivery: ${environmentProblem}`;

/** The reason, the environment problem and the output excerpt of a check, where it has them. */
export const listCheckDetails = (check: GradedCheck): string[] =>
  [check.reason, formatEnvironmentProblem(check), check.output].flatMap((detail) => detail || []);
