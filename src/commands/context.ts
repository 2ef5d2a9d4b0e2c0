import type { Blotter } from '../blotter/blotter.ts';
import type { BlotterTransaction } from '../blotter/write/transaction.ts';
import { ServiceError } from '../common/errors.ts';
import type { ServiceLogger } from '../common/logger.ts';
import type { Redactor } from '../common/redaction.ts';
import type { EventPayload } from '../domain/events/events.ts';
import type { HarnessTexts } from '../domain/harness/harness.ts';
import type { Mission } from '../domain/mission/mission.ts';
import type { Identity } from '../mesh/blocks/identity.ts';
import type { Mesh } from '../mesh/mesh.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { WorkingCopies } from '../workspace/working-copies.ts';
import type { LiveOutput } from './command-output/live-output.ts';

/** The dependencies that every host has, coordinator or worker. */
export interface HostContext {
  blotter: Blotter;
  mesh: Mesh;
  /** Signs this host's events. On the coordinator, it is the deployment key. */
  identity: Identity;
  sandbox: Sandbox;
  workingCopies: WorkingCopies;
  /** Contains per-mission workspaces, worktrees and review copies. */
  missionsDirectory: string;
  /** Contains the whole output of each set-up, build and `run` check, under its hash. */
  outputDirectory: string;
  liveOutput: LiveOutput;
  /** The value of XMESH_WORKSPACE: the default workspace, and the root of all others. Null if it is unset. */
  workspace: string | null;
  /** The prefix of the tag of every process that this host runs for a mission. */
  processTag: string;
  redact: Redactor;
  log: ServiceLogger;
}

/** The dependencies of the coordinator: the single host that accepts offers, schedules and records rulings. */
export interface CoordinatorContext extends HostContext {
  team: string;
  version: string;
  isCriticEnabled: boolean;
  /** The time limits that each slot assignment records. */
  limits: EventPayload<'grant'>['limits'];
  budget: { usd: number; windowMs: number; missionMaxUsd: number };
  harness: {
    getCurrent(mindKind: string): HarnessTexts & { stamp: string; lenses: { name: string; brief: string }[] };
  };
}

export async function getMissionOrThrow(
  source: Pick<BlotterTransaction, 'findMission'>,
  key: string,
): Promise<Mission> {
  const mission = await source.findMission(key);
  if (mission) return mission;
  throw new ServiceError(
    'missing',
    'no-such-mission',
    `There is no mission ${key}.`,
    'GET /api/commissions lists them.',
  );
}

/** Records a node's public key on the blotter, if it is new. Call it before the node's first block. */
export function registerNode(
  transaction: BlotterTransaction,
  { nodeId, name, publicKey }: Identity,
  role: EventPayload<'node'>['role'] = 'seat',
): void {
  if (!transaction.registry.nodes.has(nodeId))
    transaction.append(null, { kind: 'node', nodeId, name, publicKey, role }, `node:${nodeId}`);
}
