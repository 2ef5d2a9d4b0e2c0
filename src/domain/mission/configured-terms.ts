import { posix } from 'node:path';
import { isPathWithin } from '../../common/paths/containment.ts';
import { type Check, getCheckIdentity, parseChecks } from '../criteria/criteria.ts';
import type { Offer, OfferTerms } from './offer.ts';

// The checks and protected paths that `xmesh.toml` adds to an offer.

type ConfiguredOffer = Pick<Offer, 'checks' | 'protect' | 'configured'>;

/** The entries of `terms` that `excluded` does not have. */
export function subtractTerms(terms: OfferTerms, excluded: OfferTerms): OfferTerms {
  const excludedChecks = new Set(excluded.checks.map(getCheckIdentity));
  return {
    checks: terms.checks.filter((check) => !excludedChecks.has(getCheckIdentity(check))),
    protect: terms.protect.filter((glob) => !excluded.protect.includes(glob)),
  };
}

/** The checks and globs that the offer's request had. */
export const getRequestedTerms = ({ checks, protect, configured }: ConfiguredOffer): OfferTerms =>
  configured ? subtractTerms({ checks, protect }, configured.added) : { checks, protect };

export const keepsUnapprovedChecks = ({ configured }: ConfiguredOffer, replay: OfferTerms): boolean =>
  !configured || subtractTerms(configured.unapproved, replay).checks.length === 0;

/** A glob with a slash is relative to the repository's root, which a leading `/` denotes in a subdirectory. */
const anchorAtRoot = (glob: string): string => (glob.includes('/') ? `/${glob.replace(/^\.\//, '')}` : glob);

/**
 * Converts the `checks` and `protect` of the `xmesh.toml` in `root` to the terms of an offer in `workspace`. A file
 * check outside `workspace` cannot be graded, so its file is protected instead, and listed in `ungradedPaths`.
 */
export function toWorkspaceTerms(
  { checks: clauses = [], protect = [] }: { checks?: readonly string[]; protect?: readonly string[] },
  root: string,
  workspace: string,
): OfferTerms & { ungradedPaths: string[] } {
  const rootChecks = parseChecks(clauses, root).checks;
  if (root === workspace) return { checks: rootChecks, protect: [...protect], ungradedPaths: [] };
  const checks: Check[] = [];
  const ungradedPaths = new Set<string>();
  for (const check of rootChecks) {
    if (check.kind === 'run')
      checks.push({ ...check, command: `cd ${posix.relative(workspace, root)}; ${check.command}` });
    else if (isPathWithin(workspace, check.path)) checks.push(check);
    else ungradedPaths.add(posix.relative(root, check.path));
  }
  const literalGlobs = [...ungradedPaths].map((path) => `/${path.replace(/[\\*?[{]/g, '\\$&')}`);
  return {
    checks,
    protect: [...new Set([...protect.map(anchorAtRoot), ...literalGlobs])],
    ungradedPaths: [...ungradedPaths],
  };
}
