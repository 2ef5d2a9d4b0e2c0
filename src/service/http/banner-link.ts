import type { Authenticator } from '../../../api/middleware/authenticator.ts';
import type { CoordinatorContext } from '../../commands/context.ts';
import { ServiceError } from '../../common/errors.ts';

/**
 * Creates the banner's sign-in link and the authenticator that accepts it. If stdout is not a terminal, the link may be
 * in a file that agents can read, so it is rejected while any agent runs. No agent outlives its dispatch, so none can
 * use it (invariant 8).
 */
export function createBannerLink(
  { blotter: { activeState } }: CoordinatorContext,
  authenticator: Authenticator,
  url: string,
): { link: string; authenticator: Authenticator } {
  const link = authenticator.createLoginLink(url);
  if (process.stdout.isTTY) return { link, authenticator };
  const code = new URL(link).hash.replace('#link=', '');
  const isAnyAgentRunning = () =>
    activeState.registry.openProbes.length > 0 ||
    [...activeState.active.values()].some(
      ({ grants, dispatches }) => grants.length > 0 || dispatches.some(({ closing }) => !closing),
    );

  const openSession: Authenticator['openSession'] = (passcode, ...rest) => {
    if (passcode !== code || !isAnyAgentRunning()) return authenticator.openSession(passcode, ...rest);
    throw new ServiceError(
      'unauthenticated',
      'refused',
      'This link was printed to a log, which an agent could read, so it is refused while agents are running.',
      'Sign in with the passcode, or use the link when they have finished.',
    );
  };
  return { link, authenticator: { ...authenticator, openSession } };
}
