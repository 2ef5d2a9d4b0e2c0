import { z } from 'zod';

const amountSchema = z.number().nonnegative().nullable();

/** The token counts are disjoint. An unknown value is null, never 0 (invariant 10). */
export const costSchema = z.object({
  input: amountSchema,
  cached: amountSchema,
  cacheWrite: amountSchema,
  output: amountSchema,
  usd: amountSchema,
});
export type Cost = z.infer<typeof costSchema>;

export const UNKNOWN_COST: Cost = { input: null, cached: null, cacheWrite: null, output: null, usd: null };
export const ZERO_COST: Cost = { input: 0, cached: 0, cacheWrite: 0, output: 0, usd: 0 };

export const toMicroUsd = (usd: number): number => Math.round(usd * 1e6);
export const toUsd = (microUsd: number): number => microUsd / 1e6;

/** A field of the sum is null if that field is null in any of `costs`. */
export function sumCosts(costs: readonly Cost[]): Cost {
  const sumField = (field: keyof Cost) =>
    costs.reduce<number | null>(
      (total, { [field]: part }) => (total === null || part === null ? null : total + part),
      0,
    );
  const usd = sumField('usd');
  return {
    input: sumField('input'),
    cached: sumField('cached'),
    cacheWrite: sumField('cacheWrite'),
    output: sumField('output'),
    usd: usd === null ? null : toUsd(toMicroUsd(usd)),
  };
}
