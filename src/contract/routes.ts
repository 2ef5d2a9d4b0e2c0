type RouteDefinition = {
  method: 'GET' | 'POST' | 'DELETE';
  path: string;
  /** The minimum role that may call the route. */
  access: 'open' | 'agent' | 'operator';
  status: 200 | 201;
  summary: string;
};

const defineGetRoute = (
  path: string,
  summary: string,
  access: RouteDefinition['access'] = 'agent',
): RouteDefinition => ({
  method: 'GET',
  path,
  access,
  status: 200,
  summary,
});
const definePostRoute = (
  path: string,
  access: RouteDefinition['access'],
  status: RouteDefinition['status'],
  summary: string,
): RouteDefinition => ({
  method: 'POST',
  path,
  access,
  status,
  summary,
});

const MISSION_PATH = '/api/commissions/:key';

/** The JSON routes, in the order that they are matched. Clients load this table, so it imports nothing. */
export const routes = {
  health: defineGetRoute('/api/health', '200 once missions can run', 'open'),
  openSession: definePostRoute(
    '/api/session',
    'open',
    200,
    'Exchange a passcode, or a one-time link, for a session token',
  ),
  revokeSession: {
    ...definePostRoute('/api/session', 'agent', 200, 'Revoke the session token of this request'),
    method: 'DELETE',
  },
  stationLink: definePostRoute(
    '/api/session/link',
    'operator',
    201,
    'Create a link that signs an operator in to the Station, once',
  ),
  desk: defineGetRoute('/api/desk', 'The deployment: its minds, hosts, pauses and counts'),

  offer: definePostRoute('/api/commissions', 'agent', 201, 'Offer a mission'),
  offerWorld: definePostRoute('/api/worlds', 'agent', 201, 'Offer a mission (the same as POST /api/commissions)'),
  preview: definePostRoute('/api/commissions/preview', 'agent', 200, 'Validate an offer without recording it'),
  missions: defineGetRoute('/api/commissions', 'List missions, newest first'),
  mission: defineGetRoute(MISSION_PATH, 'One mission; `wait` blocks until it is booked and reviewed'),
  events: defineGetRoute(`${MISSION_PATH}/events`, "A mission's events, oldest first"),
  evidence: defineGetRoute(`${MISSION_PATH}/evidence`, "The doer's evidence log"),
  liveOutput: defineGetRoute(`${MISSION_PATH}/output/live`, 'The latest output of its set-up, build and checks'),
  checkOutput: defineGetRoute(`${MISSION_PATH}/output`, "A `run` check's whole output, verified against its hash"),
  diff: defineGetRoute(`${MISSION_PATH}/diff`, "The booking's diff and snapshot"),
  file: defineGetRoute(`${MISSION_PATH}/file`, 'One delivered file: its whole diff, and its content before and after'),
  blocks: defineGetRoute(`${MISSION_PATH}/blocks`, "A mission's signed memory blocks"),
  rootCause: defineGetRoute(`${MISSION_PATH}/rca`, 'Why it broke'),
  deepReport: definePostRoute(
    `${MISSION_PATH}/rca/deep`,
    'agent',
    201,
    'Offer a read-only mission that analyzes the root cause',
  ),
  replay: definePostRoute(`${MISSION_PATH}/replay`, 'agent', 201, 'Create a new mission with this one as its parent'),
  abandon: definePostRoute(`${MISSION_PATH}/abandon`, 'agent', 200, 'Withdraw an open mission'),
  release: definePostRoute(`${MISSION_PATH}/release`, 'operator', 200, 'Start a mission that its budget defers'),
  reviewAgain: definePostRoute(`${MISSION_PATH}/review`, 'operator', 200, 'Run an absent review again'),
  merge: definePostRoute(
    `${MISSION_PATH}/merge`,
    'operator',
    200,
    "Bring a worktree mission's changes into the checkout",
  ),
  undo: definePostRoute(
    `${MISSION_PATH}/undo`,
    'operator',
    200,
    'Reverse a mission that filled in place, was merged or has landed',
  ),
  land: definePostRoute('/api/landings', 'operator', 201, 'Queue matched missions to land on their branch'),
  landings: defineGetRoute('/api/landings', 'The landing queue with its progress, or the missions in `keys`'),
  // Accepts an agent credential only if it has a judge's name, so that a judge does not need the operator role.
  judge: definePostRoute(`${MISSION_PATH}/verdicts`, 'agent', 200, "Record a registered judge's signed verdict"),
  rule: definePostRoute('/api/lifecycle/:key', 'operator', 200, 'Rule on a break or a matched booking'),

  endOfDay: definePostRoute('/api/eod', 'operator', 200, 'Run end of day'),
  pages: defineGetRoute('/api/eod', 'List pages, newest first'),
  breaks: defineGetRoute('/api/eod/breaks', 'The breaks queue, and what else needs attention'),
  harness: defineGetRoute('/api/eod/harness', 'The blotter grouped by harness stamp'),
  page: defineGetRoute('/api/eod/:id', 'One page'),
  pageLines: defineGetRoute('/api/eod/:id/lines', "A page's lines"),

  report: defineGetRoute('/api/report', 'What is ready, has landed, needs a person or is running, and the cost'),
  prune: definePostRoute('/api/prune', 'operator', 200, 'Remove landed branches, and expired undo data and caches'),
  authority: defineGetRoute('/api/authority', 'What each doer has been paid'),
  dispatches: defineGetRoute('/api/dispatches', 'The dispatch ledger'),
  budget: defineGetRoute('/api/budget', 'Spend against the loop budget'),
  approvals: defineGetRoute('/api/approvals', 'Open approval cards'),
  decideCard: definePostRoute('/api/approvals/:id', 'operator', 200, 'Grant or deny a capability'),
  grants: defineGetRoute('/api/grants', 'Standing grants'),
  revokeGrant: { ...definePostRoute('/api/grants/:id', 'operator', 200, 'Revoke a standing grant'), method: 'DELETE' },
  trust: defineGetRoute('/api/trust', "How a repository's xmesh.toml differs from its approved settings", 'operator'),
  approveConfig: definePostRoute('/api/trust', 'operator', 200, "Approve a repository's xmesh.toml"),
  rooms: defineGetRoute('/api/rooms', 'Standing rooms, with their newest lessons'),
  openRoom: definePostRoute('/api/rooms', 'operator', 201, 'Open a standing room'),
  nodes: defineGetRoute('/api/nodes', 'Nodes and their public keys'),
  registerJudge: definePostRoute('/api/nodes', 'operator', 201, 'Register a judge'),
  credentials: defineGetRoute('/api/credentials', 'Named credentials', 'operator'),
  mintCredential: definePostRoute(
    '/api/credentials',
    'operator',
    201,
    'Create a credential; its passcode is shown once',
  ),
  revokeCredential: {
    ...definePostRoute('/api/credentials/:name', 'operator', 200, 'Revoke a credential'),
    method: 'DELETE',
  },
} satisfies Record<string, RouteDefinition>;

export type RouteName = keyof typeof routes;
