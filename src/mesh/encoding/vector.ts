/** A sparse vector of unit length, or an empty one. */
export type Vector = ReadonlyMap<string, number>;

export function computeCosine(left: Vector, right: Vector): number {
  let sum = 0;
  for (const [feature, value] of left) sum += value * (right.get(feature) ?? 0);
  return sum;
}

export function normalizeVector(values: ReadonlyMap<string, number>): Vector {
  const length = Math.sqrt(computeCosine(values, values));
  return new Map(length === 0 ? [] : [...values].map(([feature, value]) => [feature, value / length]));
}

/** Returns the normalized weighted sum of `parts`. */
export function blendVectors(parts: readonly (readonly [vector: Vector, weight: number])[]): Vector {
  const sum = new Map<string, number>();
  for (const [vector, weight] of parts)
    for (const [feature, value] of vector) sum.set(feature, (sum.get(feature) ?? 0) + value * weight);
  return normalizeVector(sum);
}
