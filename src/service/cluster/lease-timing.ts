// Enforces invariant 7 across hosts without synchronized clocks: a worker measures its lease from before it sent a
// renewal, and the coordinator from after it observed one.

/** How often a worker and the coordinator each check whether a lease has expired. */
export const LEASE_CHECK_INTERVAL_MS = 250;
// Allows a worker to stop its agents, which takes at most 3 seconds.
export const LEASE_GRACE_PERIOD_MS = 5000;
