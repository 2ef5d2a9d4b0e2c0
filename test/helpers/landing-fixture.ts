import { createWorkspaceFixture, INIT_REPOSITORY_SCRIPT, runShellScript } from './workspace-fixture.ts';

export const SET_IDENTITY_SCRIPT = 'git config user.name Ada; git config user.email ada@example.com';

/** A repository with `files` on the branch main, in which `script` has then run. */
export function createLandingFixture(files, script = ':') {
  const fixture = createWorkspaceFixture(files, `${INIT_REPOSITORY_SCRIPT}; ${SET_IDENTITY_SCRIPT}; ${script}`);
  let missionCount = 0;
  const withSession = (callback) =>
    fixture.workingCopies.withLandingSession({ root: fixture.workspace, branch: 'main' }, callback);
  return Object.assign(fixture, {
    withSession,
    runScript: (shellScript) => runShellScript(fixture.workspace, shellScript),
    async deliverChange(doerScript) {
      const workingCopy = await fixture.buildWorktreeWorkingCopy(`mission-${++missionCount}`);
      return { ...workingCopy, commit: (await fixture.runFill(workingCopy, doerScript)).commit };
    },
    /** Returns the result of the first change that does not apply, or else that of publishing all. */
    landChanges: (changes, beforePublish = () => {}) =>
      withSession(async (session) => {
        const steps = [];
        for (const change of changes) {
          const result = await session.apply(steps.at(-1)?.commit ?? session.tip, change);
          if (result.kind !== 'applied') return result;
          steps.push({ key: change.key, commit: result.commit, message: `Land\n\nXmesh-Mission: ${change.key}` });
        }
        beforePublish();
        return session.publish(steps);
      }),
  });
}
