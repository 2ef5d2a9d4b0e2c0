// The service's hints name REST routes and CLI commands. An MCP client's model can call only tools.

const MISSION_ROUTE = String.raw`(?:GET|POST) /api/commissions/(mission-\w+)`;

const REPLACEMENTS: readonly [pattern: RegExp, replacement: string][] = [
  [new RegExp(`${MISSION_ROUTE}/replay`, 'g'), 'mesh_mission {"replay": "$1"}'],
  [new RegExp(`${MISSION_ROUTE}/rca/deep`, 'g'), 'mesh_rca {"key": "$1", "deep": true}'],
  [new RegExp(`${MISSION_ROUTE}/rca`, 'g'), 'mesh_rca {"key": "$1"}'],
  [/GET \/api\/commissions lists them/g, 'mesh_status with no key lists them'],
  [/Start it: xmesh\b\.?/g, 'Ask the user to start it.'],
  [/Start this one \(xmesh\), or set/g, 'Ask the user to start this one, or to set'],
  [/Wait until it is booked(?=[.,])/g, 'Wait with mesh_status until it is booked'],
  [/, or abandon it\./g, ', or withdraw it with mesh_abandon.'],
  [/: replay it or rule on it instead/g, ''],
  [/`xmesh doctor` says how to add one/g, 'Ask the user to add one'],
  [/To approve it: xmesh trust/g, 'Only the user can approve it.'],
  [/: xmesh (?:release|status|logs|prune)\b.*$/gm, '.'],
];

/** Rewrites a message, a hint or a warning of the service for a caller that has only the five tools. */
export const toAgentHint = (text: string): string =>
  REPLACEMENTS.reduce((result, [pattern, replacement]) => result.replace(pattern, replacement), text);
