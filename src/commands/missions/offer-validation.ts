import { randomBytes } from 'node:crypto';
import { homedir } from 'node:os';
import type { z } from 'zod';
import type { BlotterTransaction } from '../../blotter/write/transaction.ts';
import { ServiceError } from '../../common/errors.ts';
import { isPathWithin } from '../../common/paths/containment.ts';
import { expandHome } from '../../common/paths/home-path.ts';
import { truncateMiddle } from '../../common/text/truncate.ts';
import { type Check, listAbsoluteCheckPaths, parseChecks } from '../../domain/criteria/criteria.ts';
import { assertUnambiguousCriteria, listCriteriaWarnings } from '../../domain/criteria/criteria-lint.ts';
import { isDeepReport, type Mission } from '../../domain/mission/mission.ts';
import { listUngradedChecks, type Offer, type OfferRequest, offerSchema } from '../../domain/mission/offer.ts';
import { assertNoSecrets } from '../../domain/mission/offer-secrets.ts';
import { listProtectWarnings, normalizeProtectGlobs } from '../../domain/mission/protected-paths.ts';
import { allowanceSchema } from '../../domain/proof/proof.ts';
import { hasWorkspace, selectDoerKind } from '../../domain/scheduling/host-selection.ts';
import { findRepository } from '../../git/git-runner.ts';
import { assertBranchNameAvailable, findWorktreeUnavailableReason } from '../../git/repository.ts';
import type { CoordinatorContext } from '../context.ts';
import { applyRepositorySettings, loadRepositorySettings } from './repository-settings.ts';
import { findWorkspaceAliases, resolveWorkspace, type WorkspaceLocation } from './workspace-location.ts';

const validatedOfferSchema = offerSchema.pick({
  intent: true,
  criteria: true,
  checks: true,
  workspace: true,
  place: true,
  isolation: true,
  maxUsd: true,
  after: true,
  revisions: true,
  protect: true,
  allow: true,
  hidden: true,
  config: true,
  configured: true,
  feedback: true,
});
/** An `OfferRequest` after parsing, validation and the application of defaults. */
export type ValidatedOffer = z.infer<typeof validatedOfferSchema> & Pick<Offer, 'inPlaceReason'>;
export const toValidatedOffer = (offer: Offer): ValidatedOffer => validatedOfferSchema.parse(offer);

export async function generateMissionKey(source: Pick<BlotterTransaction, 'findMission'>): Promise<string> {
  const key = `mission-${randomBytes(4).toString('hex')}`;
  return (await source.findMission(key)) ? generateMissionKey(source) : key;
}

export const normalizeInputText = (text: string): string =>
  text
    .replace(/^\uFEFF/, '')
    .replace(/\r\n?/g, '\n')
    .trim();

export const normalizeCriteria = (criteria: OfferRequest['criteria']): string =>
  [criteria ?? []].flat().map(normalizeInputText).join('\n');

/** Parses the clauses of `texts`, and throws for one that would be misread, unless `inheritedTexts` has its line. */
export function parseCriteria(
  texts: readonly string[],
  { workspace, place }: WorkspaceLocation,
  inheritedTexts?: readonly string[],
): ReturnType<typeof parseChecks> {
  const absolutePaths = listAbsoluteCheckPaths(texts);
  const aliases = findWorkspaceAliases(absolutePaths, workspace);
  if (place === 'own') assertPathsInWorkspace(absolutePaths, [workspace, ...aliases]);
  const parsedChecks = parseChecks(texts, workspace, aliases);
  assertUnambiguousCriteria(texts, inheritedTexts);
  return parsedChecks;
}

export const listCheckPaths = (checks: readonly Check[]): string[] =>
  checks.flatMap((check) => (check.kind === 'run' ? [] : check.path));

/**
 * Rejects a request that could not be filled or graded, before any agent incurs a cost. For a replay, `replayLocation`
 * is its workspace and `inherited` has the stored text of its parent.
 */
export async function validateOffer(
  coordinator: CoordinatorContext,
  key: string,
  offerRequest: OfferRequest,
  replayLocation?: WorkspaceLocation,
  inherited?: Pick<ValidatedOffer, 'intent' | 'criteria'>,
): Promise<ValidatedOffer> {
  const intent = normalizeInputText(offerRequest.intent);
  const criteria = normalizeCriteria(offerRequest.criteria);
  // This runs first, since the other errors quote their input.
  assertNoSecrets({ intent, criteria, protect: offerRequest.protect }, coordinator.redact);
  const predecessor = offerRequest.after ? await getPredecessorOrThrow(coordinator, offerRequest.after) : undefined;
  const requestedLocation =
    replayLocation ??
    (offerRequest.workspace || !predecessor
      ? resolveWorkspace(coordinator, key, offerRequest.workspace)
      : predecessor.offer);
  if (predecessor && predecessor.offer.workspace !== requestedLocation.workspace) {
    const message = `${predecessor.key} has the workspace ${predecessor.offer.workspace}, so a mission offered after it cannot use ${requestedLocation.workspace}.`;
    throw new ServiceError('invalid', 'bad-after', message, 'Omit `workspace`.');
  }
  const { workspace, place } = predecessor?.offer ?? requestedLocation;
  const { checks: requestedChecks, namesAbsolutePath } = parseCriteria(
    [intent, criteria],
    { workspace, place },
    inherited && [inherited.intent, inherited.criteria],
  );
  const requestedGlobs = (offerRequest.protect ?? []).map((glob) => expandHome(glob, homedir()));
  const requestedTerms = { checks: requestedChecks, protect: normalizeProtectGlobs(requestedGlobs, workspace) };
  assertNoHiddenPaths(coordinator, [workspace]);
  const settings = place === 'desk' ? loadRepositorySettings(coordinator, workspace) : null;
  const { checks, revisions, ...configuredFields } = applyRepositorySettings(settings, workspace, requestedTerms);
  assertNoHiddenPaths(coordinator, listCheckPaths(checks));
  const { isolation, inPlaceReason } = await resolveIsolation(
    coordinator,
    { workspace, place },
    offerRequest.isolation,
    namesAbsolutePath,
    predecessor,
  );
  if (isolation === 'worktree' && place === 'desk') await assertBranchNameAvailable(workspace);
  assertSandboxAvailable(coordinator, { workspace, place });
  const allow = allowanceSchema.options.filter((allowance) => offerRequest.allow?.includes(allowance));
  return {
    intent,
    criteria,
    checks,
    workspace,
    place,
    isolation,
    ...(inPlaceReason && { inPlaceReason }),
    maxUsd: offerRequest.maxUsd ?? null,
    after: offerRequest.after ?? null,
    revisions: offerRequest.revisions ?? revisions,
    ...(allow.length > 0 && { allow }),
    ...configuredFields,
  };
}

/** A caller cannot know a per-mission directory's path, so a path outside it means that `workspace` was omitted. */
function assertPathsInWorkspace(paths: readonly string[], workspaceAliases: readonly string[]): void {
  const outsidePath = paths.find((path) => !workspaceAliases.some((alias) => isPathWithin(alias, path)));
  if (!outsidePath) return;
  const message = `The check path ${truncateMiddle(outsidePath, 400)} is outside the workspace: \`workspace\` is omitted, so the mission gets a new directory.`;
  throw new ServiceError(
    'invalid',
    'check-path',
    message,
    'Pass the `workspace` that holds the file, or use a relative path.',
  );
}

async function getPredecessorOrThrow(coordinator: CoordinatorContext, key: string): Promise<Mission> {
  const mission = await coordinator.blotter.queries.findMission(key);
  if (mission && !isDeepReport(mission)) return mission;
  throw new ServiceError(
    'invalid',
    'bad-after',
    `\`after\` names ${key}, which does not exist or is a deep report.`,
    'Offer the predecessor first, and pass its key.',
  );
}

const WORKTREE_HINT = 'Set isolation to "worktree" to fill in a copy.';

/** `inPlaceReason` is set where the default isolation falls back to `none` in a workspace that may be in a repository. */
async function resolveIsolation(
  { sandbox, missionsDirectory }: CoordinatorContext,
  { workspace, place }: WorkspaceLocation,
  requestedIsolation: OfferRequest['isolation'],
  namesAbsolutePath: boolean,
  predecessor?: Mission,
): Promise<{ isolation: ValidatedOffer['isolation']; inPlaceReason?: string }> {
  if (predecessor?.offer.isolation === 'worktree') {
    if (requestedIsolation !== 'none') return { isolation: 'worktree' };
    const message = `The result of ${predecessor.key} is on its branch, so a mission that fills in place cannot start from it.`;
    throw new ServiceError('invalid', 'bad-isolation', message, 'Omit `isolation`, or merge that mission first.');
  }
  if (requestedIsolation === 'none' || (requestedIsolation && place === 'remote'))
    return { isolation: requestedIsolation };
  if (place === 'remote') {
    const inPlaceReason = `only a worker has the workspace, so the desk cannot tell whether it is in a repository. ${WORKTREE_HINT}`;
    return { isolation: 'none', inPlaceReason };
  }
  if (!requestedIsolation && (place === 'own' || !findRepository(workspace))) return { isolation: 'none' };
  const obstacle =
    place === 'own'
      ? 'it is a fresh directory, in no git repository'
      : await findWorktreeUnavailableReason(workspace, [...sandbox.hiddenPaths, missionsDirectory]);
  if (!requestedIsolation && obstacle) return { isolation: 'none', inPlaceReason: `${obstacle}.` };
  if (!requestedIsolation && namesAbsolutePath) {
    return { isolation: 'none', inPlaceReason: `a check names an absolute path. ${WORKTREE_HINT}` };
  }
  if (!obstacle) return { isolation: 'worktree' };
  const message = `Cannot create a worktree of ${workspace}: ${obstacle}.`;
  throw new ServiceError('invalid', 'bad-isolation', message, 'Pass "isolation": "none" to fill in place.');
}

/**
 * The service reads checked files outside the sandbox and stores them with the booking, so it must test the paths. The
 * error names `subject`, or else the path.
 */
export function assertNoHiddenPaths({ sandbox }: CoordinatorContext, paths: readonly string[], subject?: string): void {
  const hiddenPath = paths.find((path) => sandbox.hiddenPaths.some((hidden) => isPathWithin(hidden, path)));
  if (!hiddenPath) return;
  const message = `${subject ?? hiddenPath} is among the login files and keys that no mission may read.`;
  throw new ServiceError('invalid', 'secret-path', message, "Name the project's own directory and files.");
}

function assertSandboxAvailable({ blotter, sandbox }: CoordinatorContext, place: WorkspaceLocation): void {
  if ([...blotter.activeState.registry.hosts.values()].some((host) => host.sandbox && hasWorkspace(host, place)))
    return;
  const message = 'Agents and checks need a sandbox, and no host with this workspace has one.';
  throw new ServiceError('invalid', 'no-sandbox', message, sandbox.remedy);
}

export function listOfferWarnings({ blotter }: CoordinatorContext, validatedOffer: ValidatedOffer): string[] {
  const warnings = [
    ...listCriteriaWarnings([validatedOffer.intent, validatedOffer.criteria]),
    ...listProtectWarnings(validatedOffer.protect),
    ...(validatedOffer.configured?.warnings ?? []),
  ];
  const { inPlaceReason } = validatedOffer;
  if (inPlaceReason) {
    warnings.push(
      `The mission fills in place, not in a worktree, and edits ${validatedOffer.workspace} directly: ${inPlaceReason}`,
    );
  }
  if (!listUngradedChecks(validatedOffer).some(({ substantive }) => substantive)) {
    warnings.push('No substantive check: this will be a break. Add a `contains`, `contains-at-least` or `run` clause.');
  }
  if (selectDoerKind([...blotter.activeState.registry.hosts.values()]) === undefined) {
    warnings.push('No agent is installed to fill it. `xmesh doctor` says how to add one.');
  }
  return warnings;
}
