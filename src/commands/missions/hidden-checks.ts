import { randomUUID } from 'node:crypto';
import { posix } from 'node:path';
import type { BlotterTransaction } from '../../blotter/write/transaction.ts';
import { type Check, type GradedCheck, isSubstantive, toUngradedCheck } from '../../domain/criteria/criteria.ts';
import type { EventPayload } from '../../domain/events/events.ts';
import { sha256 } from '../../domain/events/hash-chain.ts';
import { type HiddenChecksReference, toAnonymousCheck } from '../../domain/mission/hidden-checks.ts';
import type { Mission } from '../../domain/mission/mission.ts';
import type { Caller, Offer } from '../../domain/mission/offer.ts';
import type { HostContext } from '../context.ts';

// The only module that writes or reads the blobs of hidden checks. Events have the blobs' hashes, and every credential
// can read events, so each blob has a salt.

type HiddenBlob<Entry> = { salt: string; checks: Entry[] };

const serializeBlob = <Entry>(blob: HiddenBlob<Entry>): string => JSON.stringify(blob);

async function loadBlobEntries<Entry>({ blotter }: HostContext, hash: string): Promise<Entry[]> {
  const blob: HiddenBlob<Entry> = JSON.parse(await blotter.queries.getBlobText(hash));
  return blob.checks;
}

const mapCheckPath = (check: Check, mapPath: (path: string) => string): Check =>
  check.kind === 'run' ? check : { ...check, path: mapPath(check.path) };

/**
 * Returns the blob of `checks`, and the offer's reference to it. Its paths are relative, so that a replay in another
 * workspace can inherit it. Its salt derives from the deployment's key, so one owner's equal checks have an equal hash.
 */
export function serializeHiddenChecks(
  { identity }: HostContext,
  caller: Caller,
  checks: readonly Check[],
  workspace: string,
): { reference: HiddenChecksReference; content: string } {
  const owner = caller.role === 'agent' ? caller.name : null;
  const relativeChecks = checks.map((check) => mapCheckPath(check, (path) => posix.relative(workspace, path)));
  const salt = sha256(identity.sign(`xmesh-hidden-checks-v1 ${JSON.stringify([owner, relativeChecks])}`));
  const content = serializeBlob({ salt, checks: relativeChecks });
  const hasRunChecks = checks.some(({ kind }) => kind === 'run');
  return { reference: { blob: sha256(content), owner, substantive: checks.map(isSubstantive), hasRunChecks }, content };
}

export async function loadHiddenChecks(
  host: HostContext,
  { hidden, workspace }: Pick<Offer, 'hidden' | 'workspace'>,
): Promise<Check[]> {
  const checks = hidden ? await loadBlobEntries<Check>(host, hidden.blob) : [];
  return checks.map((check) => ({ ...mapCheckPath(check, (path) => posix.resolve(workspace, path)), isHidden: true }));
}

/** The checks to grade. The hidden ones are last, so that the doer's code cannot pass their text to a visible one. */
export const loadAllChecks = async (host: HostContext, { offer }: Mission): Promise<Check[]> => [
  ...offer.checks,
  ...(await loadHiddenChecks(host, offer)),
];

/**
 * Stores the results of the hidden checks in a blob, and replaces them with anonymous entries. `gradedChecks` has the
 * order of `loadAllChecks`. Call it once for a booking.
 */
export function concealHiddenResults(
  transaction: BlotterTransaction,
  { offer }: Mission,
  gradedChecks: readonly GradedCheck[],
): Pick<EventPayload<'booking'>, 'checks' | 'hiddenResults'> {
  const hiddenChecks = gradedChecks.slice(offer.checks.length);
  const checks = [...gradedChecks.slice(0, offer.checks.length), ...hiddenChecks.map(toAnonymousCheck)];
  if (hiddenChecks.every(({ passed }) => passed === null)) return { checks };
  return { checks, hiddenResults: transaction.storeBlob(serializeBlob({ salt: randomUUID(), checks: hiddenChecks })) };
}

/** Returns the hidden checks with their results. Null unless there are some, and `caller` is an operator or their owner. */
export async function revealHiddenChecks(
  host: HostContext,
  { offer, booking }: Mission,
  caller: Caller,
): Promise<GradedCheck[] | null> {
  if (!offer.hidden || (caller.role !== 'operator' && caller.name !== offer.hidden.owner)) return null;
  if (booking?.hiddenResults) return loadBlobEntries(host, booking.hiddenResults);
  return (await loadHiddenChecks(host, offer)).map(toUngradedCheck);
}
