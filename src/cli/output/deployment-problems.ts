import type { ResponseBody } from '../../contract/schemas.ts';

/** The reasons why missions cannot start. */
export function listDeploymentProblems({ pauses, hosts, sandbox }: ResponseBody<'desk'>): string[] {
  return [
    ...pauses.map(
      ({ vendor, host, reason, until }) => `${vendor} on ${host} is paused${until ? ` until ${until}` : ''}: ${reason}`,
    ),
    ...hosts.flatMap(({ name, open, lowDisk }) =>
      open && lowDisk ? `${name} starts no mission until it has ${lowDisk}. See: xmesh prune --dry-run` : [],
    ),
    ...(hosts.some(({ open, doer }) => open && doer) ? [] : ['No agent can fill missions. See: xmesh doctor']),
    ...(sandbox === 'missing' ? ['There is no sandbox, so no agent is launched. See: xmesh doctor'] : []),
  ];
}
