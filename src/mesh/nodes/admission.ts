import { CATEGORIES, type Category } from '../../domain/events/block-schema.ts';
import { blendVectors, computeCosine, type Vector } from '../encoding/vector.ts';

/** A block's vectors by category, from one node's encoder. An unused category is absent or empty. */
export type CategoryVectors = Partial<Record<Category, Vector>>;
export type Anchor = { vectors: CategoryVectors; ageMs: number };
/** The protocol's α. A category with no weight is ignored. */
export type CategoryWeights = Partial<Record<Category, number>>;

export interface AdmissionPolicy {
  weights: CategoryWeights;
  alignedDrift: number;
  guardedDrift: number;
  /** λ: the share of the drift that comes from the record's age. */
  ageShare: number;
  /** τ: the decay time constant. `Infinity` disables decay. */
  freshnessMs: number;
}
export type Admission = { decision: 'redundant' | 'aligned' | 'guarded' | 'rejected'; drift: number };

export const BASELINE_POLICY = { alignedDrift: 0.25, guardedDrift: 0.5, ageShare: 0.3, freshnessMs: 1_800_000 };
const REDUNDANT_DRIFT = 0.1;
const MIN_FRESHNESS = 1e-8;
const MAX_TETHER_DRIFT = 0.5;

type WeightedDrift = { weight: number; drift: number };
const computeMeanDrift = (parts: readonly WeightedDrift[]): number =>
  parts.reduce((sum, part) => sum + part.weight * part.drift, 0) / parts.reduce((sum, part) => sum + part.weight, 0);

const computeFreshness = (ageMs: number, policy: AdmissionPolicy): number =>
  Math.exp(-Math.max(ageMs, 0) / policy.freshnessMs);

function listWeightedVectors(
  vectors: CategoryVectors,
  weights: CategoryWeights,
): { category: Category; vector: Vector; weight: number }[] {
  return CATEGORIES.flatMap((category) => {
    const vector = vectors[category];
    const weight = weights[category];
    return vector?.size && weight ? [{ category, vector, weight }] : [];
  });
}

/**
 * The protocol's SVAF baseline: decides on the whole `incoming` block by comparing it with the receiver's `anchors`.
 */
export function evaluateAdmission(incoming: Anchor, anchors: readonly Anchor[], policy: AdmissionPolicy): Admission {
  const drifts = listWeightedVectors(incoming.vectors, policy.weights).flatMap(({ category, vector, weight }) => {
    const comparisons = anchors.flatMap(({ vectors, ageMs }) => {
      const anchor = vectors[category];
      const freshness = computeFreshness(ageMs, policy);
      return anchor?.size && freshness >= MIN_FRESHNESS
        ? [{ anchor, freshness, similarity: computeCosine(vector, anchor) }]
        : [];
    });
    if (comparisons.length === 0) return [];
    // If no anchor is similar, the weighted sum is empty. That is a drift of 1, not a cold start.
    const similar = comparisons.filter(({ similarity }) => similarity > 0);
    const centroid = blendVectors(similar.map(({ anchor, similarity, freshness }) => [anchor, similarity * freshness]));
    const nearestDrift = 1 - Math.max(...comparisons.map(({ similarity }) => similarity));
    return [{ weight, drift: 1 - computeCosine(vector, centroid), nearestDrift }];
  });
  if (drifts.length === 0) return { decision: 'aligned', drift: 0 };
  const drift =
    (1 - policy.ageShare) * computeMeanDrift(drifts) + policy.ageShare * (1 - computeFreshness(incoming.ageMs, policy));
  if (drifts.every(({ nearestDrift }) => nearestDrift < REDUNDANT_DRIFT)) return { decision: 'redundant', drift };
  if (drift <= policy.alignedDrift) return { decision: 'aligned', drift };
  return { decision: drift <= policy.guardedDrift ? 'guarded' : 'rejected', drift };
}

/** Checks whether `remix` is similar enough to `root` to cite it as a parent. True if no category is comparable. */
export function checkTether(
  remix: CategoryVectors,
  root: CategoryVectors,
  weights: CategoryWeights,
): { tethered: boolean; drift: number | null } {
  const drifts = listWeightedVectors(remix, weights).flatMap(({ category, vector, weight }) => {
    const origin = root[category];
    return origin?.size ? [{ weight, drift: 1 - computeCosine(vector, origin) }] : [];
  });
  if (drifts.length === 0) return { tethered: true, drift: null };
  const drift = computeMeanDrift(drifts);
  return { tethered: drift <= MAX_TETHER_DRIFT, drift };
}
