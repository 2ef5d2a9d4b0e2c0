import type { Mission } from '../../domain/mission/mission.ts';
import type { BlotterTransaction } from './transaction.ts';

/** Loads the mission `parentKey`, then its parent, and so on up to the original offer. */
export async function loadAncestors(transaction: BlotterTransaction, parentKey: string | null): Promise<Mission[]> {
  const ancestors: Mission[] = [];
  for (let key = parentKey; key; ) {
    const ancestor = await transaction.findMission(key);
    if (!ancestor) break;
    ancestors.push(ancestor);
    key = ancestor.offer.parent;
  }
  return ancestors;
}
