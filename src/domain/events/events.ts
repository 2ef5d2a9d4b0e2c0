import { z } from 'zod';
import { costSchema } from '../budget/cost.ts';
import { gradedCheckSchema } from '../criteria/criteria.ts';
import { activitySchema } from '../mission/activity.ts';
import { offerSchema } from '../mission/offer.ts';
import { snapshotFileSchema } from '../mission/snapshot-file.ts';
import { proofSchema } from '../proof/proof.ts';
import { blockSchema } from './block-schema.ts';

const text = z.string();
const defineEvent = <Kind extends string, Shape extends z.ZodRawShape>(kind: Kind, shape: Shape) =>
  z.object({ kind: z.literal(kind), ...shape });

export const failureCauseSchema = z.enum([
  'capability',
  'failed',
  'deadline',
  'stalled',
  'budget',
  'no-mind',
  'environment',
  'conflict',
]);
export const absenceSchema = z.enum(['silent', 'unavailable', 'unreadable', 'unable']);
export const outcomeSchema = z.enum(['matched', 'break', 'no-counterparty']);
export const rulingVerdictSchema = z.enum(['validated', 'dismissed']);
export const landingStateSchema = z.enum(['ready', 'queued', 'landed', 'conflict', 'checks-failed', 'needs-commit']);
export const roleSchema = z.enum(['agent', 'operator']);
export const weakenedTermSchema = z.enum(['intent', 'criteria', 'checks', 'protect', 'workspace', 'feedback']);

const mindSchema = z.object({ kind: text, model: text.nullable(), identity: text });
const accountSchema = z.object({ channel: text, pair: z.tuple([text, text]) });
/** `seat` is the role, `critic` or `lens:<name>`; a lens's brief is a blob. */
const reviewerSchema = z.object({ seat: text, brief: text.nullable() });
/** Each text is stored as a blob, and referenced here by its hash. */
const harnessSchema = z.object({
  stamp: text,
  version: text,
  template: text,
  constitution: text,
  rubric: text,
  reviewers: z.array(reviewerSchema),
});

export const pageSchema = z.object({
  /** The local date of a scheduled page; null for a requested one. */
  date: text.nullable(),
  matched: z.int(),
  breaks: z.int(),
  noCounterparty: z.int(),
  pending: z.int(),
  warning: text.nullable(),
  linesHash: text,
});

export const eventSchema = z.discriminatedUnion('kind', [
  // The events of one mission, from its offer to its ruling.
  defineEvent('offer', { offer: offerSchema, block: blockSchema }),
  defineEvent('unblocked', { by: text, base: text.nullable(), host: text.nullable() }),
  defineEvent('deferral', { deferral: z.object({ reason: text, until: text.nullable() }).nullable() }),
  defineEvent('release', { by: text }),
  defineEvent('grant', {
    seat: text,
    host: text,
    harness: harnessSchema.nullable(),
    account: accountSchema.nullable(),
    /** The coordinator's time limits, so that every host applies the same values. */
    limits: z.object({ deadlineMs: z.number(), stallMs: z.number(), runTimeoutMs: z.number(), settleMs: z.number() }),
  }),
  /** `retryBookingAtMs` is set if the slot was revoked because the mission's files could not be booked. */
  defineEvent('recall', { grant: z.int(), reason: text, retryBookingAtMs: z.int().optional() }),
  defineEvent('accept', {
    host: text,
    doer: text,
    mind: mindSchema,
    harness: harnessSchema,
    workspace: text,
    dir: text,
    base: text.nullable(),
    block: blockSchema,
  }),
  defineEvent('dispatch-opened', {
    seat: text,
    role: text,
    round: z.int().nullable(),
    host: text,
    engine: text,
    adapter: text,
    model: text.nullable(),
  }),
  defineEvent('session', { dispatch: z.int(), session: text }),
  /** The cost that a running agent has reported so far, recorded so that a crash does not lose it. */
  defineEvent('usage', { dispatch: z.int(), microUsd: z.int() }),
  /** The start of a slow command in the slot `grant`, or with null its end. */
  defineEvent('activity', { grant: z.int(), activity: activitySchema.nullable() }),
  defineEvent('dispatch-closed', {
    dispatch: z.int(),
    /** `interrupted`: the service stopped the agent. `turned-away`: a rate limit or a rejected session resume. */
    result: z.enum(['completed', 'failed', 'stopped', 'interrupted', 'turned-away', 'refused']),
    reason: text.nullable(),
    cost: costSchema,
    session: text.nullable(),
    models: z.array(text),
    runningMs: z.number(),
    /** False only if the agent is known not to have changed the workspace. */
    worked: z.boolean(),
    /** The cost of its reported usage, stated or else estimated. Set even if it exited before it reported a total. */
    meteredMicroUsd: z.int().nullable(),
    charge: accountSchema.extend({ microUsd: z.int() }).nullable(),
  }),
  // These three share one natural key, so whichever is recorded first wins.
  defineEvent('completion', { summary: text, lastDenial: text.nullable() }),
  defineEvent('failure', { cause: failureCauseSchema, reason: text, capability: text.nullable() }),
  defineEvent('withdrawal', { by: text, reason: text }),
  defineEvent('booking', {
    status: z.enum(['delivered', 'root-cause', 'withdrawn']),
    cause: failureCauseSchema.nullable(),
    reason: text.nullable(),
    capability: text.nullable(),
    checks: z.array(gradedCheckSchema),
    files: z.array(snapshotFileSchema),
    diff: text.nullable(),
    evidence: z.object({ steps: z.int(), hash: text }).nullable(),
    commit: text.nullable(),
    branch: text.nullable(),
    cost: costSchema,
    stamp: text.nullable(),
    /** Absent unless the doer completed, and in format 1. */
    proof: proofSchema.optional(),
    /** The hash of the blob that holds the results of the hidden checks. Their entries in `checks` are anonymous. */
    hiddenResults: text.optional(),
    block: blockSchema.nullable(),
  }),
  defineEvent('verdict', {
    /** A reviewer's role, `harness`, or `judge:<name>`. */
    seat: text,
    round: z.int(),
    reviewer: text,
    verdict: z.enum(['approve', 'object', ...absenceSchema.options]),
    reason: text,
    late: z.boolean(),
    block: blockSchema.nullable(),
  }),
  defineEvent('review-again', { by: text, reviewers: z.array(reviewerSchema) }),
  defineEvent('ruling', { verdict: rulingVerdictSchema, note: text.nullable(), by: text, block: blockSchema }),
  defineEvent('replayed', {
    replay: text,
    by: text,
    byPerson: z.boolean(),
    weakened: z.literal(true).optional(),
    hasFeedback: z.literal(true).optional(),
    /** Abandoning the replay reverts this event's effect on the queue and on landing. */
    isRevocable: z.literal(true).optional(),
  }),
  defineEvent('replay-abandoned', { replay: text }),
  /** Follows the offer of an agent's replay that is weaker than its parent in `terms`. */
  defineEvent('weakened', {
    terms: z.array(weakenedTermSchema),
    /** The nearest earlier mission that it may still supersede. */
    coveredAncestor: text.nullable(),
  }),
  defineEvent('superseded', { descendant: text }),
  defineEvent('deep-report', { analyst: text }),
  defineEvent('card', {
    decision: z.enum(['granted', 'denied']),
    standing: z.boolean(),
    by: text,
    replay: text.nullable(),
    note: text.optional(),
  }),
  defineEvent('merge', { by: text, files: z.array(text) }),
  /** `by` queued it. `ready` returns it from the queue after an error that is not the mission's. */
  defineEvent('landing', {
    state: landingStateSchema,
    by: text,
    branch: text,
    commit: text.nullable(),
    reason: text.nullable(),
  }),
  defineEvent('undo', { by: text, files: z.array(text) }),
  /** The note given with an action. That of an end of day belongs to no mission, and has the seq of its `page`. */
  defineEvent('note', {
    action: z.enum(['release', 'review-again', 'deep-report', 'merge', 'end-of-day']),
    text,
    by: text,
    page: z.int().optional(),
  }),

  // The events that belong to no mission.
  defineEvent('page', pageSchema.shape),
  defineEvent('host', {
    name: text,
    publicKey: text,
    /** Set by the coordinator; null on a worker. */
    team: text.nullable(),
    slots: z.int(),
    leaseMs: z.number(),
    doer: mindSchema.nullable(),
    critic: mindSchema.nullable(),
    workspace: text.nullable(),
    /** Workspaces under its `workspace` that a worker found it does not have. */
    lacks: z.array(text).optional(),
    /** Present while it is below its floor of free disk space: what it needs before it starts a mission. */
    lowDisk: text.optional(),
    sandbox: z.boolean(),
    /** The host's xmesh version. Absent from events that were written before versions were recorded. */
    version: text.optional(),
  }),
  defineEvent('node', { nodeId: text, name: text, publicKey: text, role: z.enum(['seat', 'judge', 'room']) }),
  defineEvent('room', { name: text, charter: text, by: text }),
  defineEvent('credential', { name: text, role: roleSchema, budgetUsd: z.number().nullable(), digest: text, by: text }),
  defineEvent('revocation', { name: text, by: text }),
  /** `digest` is the SHA-256 of the session token, which would have expired at `until`. */
  defineEvent('session-revocation', { digest: text, until: text, by: text }),
  /** `id` is the id of its approval card. A later event with the same `id` revokes it. */
  defineEvent('standing-grant', { id: text, workspace: text, capability: text, by: text, revoked: z.boolean() }),
  /** The settings of `xmesh.toml` in `root` that an operator approved, by key. `hash` is null if it had no such file. */
  defineEvent('config-approval', {
    root: text,
    hash: text.nullable(),
    settings: z.record(text, z.unknown()),
    by: text,
  }),
  /** A failed login has no `until`: it holds until a probe succeeds. */
  defineEvent('pause', { host: text, vendor: text, reason: text, until: text.nullable() }),
  defineEvent('unpause', { host: text, vendor: text }),
  defineEvent('budget', { ...accountSchema.shape, tripped: z.boolean(), until: text.nullable() }),
]);

export type EventBody = z.infer<typeof eventSchema>;
export type EventOfKind<Kind extends EventBody['kind']> = Extract<EventBody, { kind: Kind }>;
/** An event's fields as a projection stores them: without `kind` and `block`. */
export type EventPayload<Kind extends EventBody['kind']> = Omit<EventOfKind<Kind>, 'kind' | 'block'>;
export type FailureCause = z.infer<typeof failureCauseSchema>;
export type Outcome = z.infer<typeof outcomeSchema>;
export type BudgetAccount = z.infer<typeof accountSchema>;
export type StoredHarness = z.infer<typeof harnessSchema>;

export type BlotterEvent = {
  seq: number;
  naturalKey: string;
  mission: string | null;
  at: string;
  /** The node that signed it. */
  node: string;
  body: EventBody;
};

export const formatPageId = (seq: number): string => `page-${seq}`;
