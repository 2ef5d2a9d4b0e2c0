import type { EventPayload } from './events.ts';
import type { Registry } from './registry.ts';

/** The standing grants that have not been revoked, oldest first. */
export function listActiveStandingGrants({ standingGrants }: Registry): EventPayload<'standing-grant'>[] {
  const latestById = new Map(standingGrants.map((grant) => [grant.id, grant]));
  return [...latestById.values()].filter(({ revoked }) => !revoked);
}
