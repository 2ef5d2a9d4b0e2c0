import { z } from 'zod';
import { costSchema } from '../domain/budget/cost.ts';
import { gradedCheckSchema } from '../domain/criteria/criteria.ts';
import {
  absenceSchema,
  failureCauseSchema,
  landingStateSchema,
  outcomeSchema,
  rulingVerdictSchema,
  weakenedTermSchema,
} from '../domain/events/events.ts';
import { activitySchema } from '../domain/mission/activity.ts';
import { askedRoomSchema, lessonSchema, offerSchema } from '../domain/mission/offer.ts';
import { proofSchema, runResultSchema } from '../domain/proof/proof.ts';

const text = z.string();
const nullableText = text.nullable();

export const missionStatusSchema = z.enum(['offered', 'deferred', 'filling', 'delivered', 'root-cause', 'withdrawn']);

export const verdictViewSchema = z.object({
  seat: text.describe('critic, lens:<name>, judge:<name> or harness'),
  node: text,
  round: z.int(),
  verdict: z.enum(['approve', 'object', ...absenceSchema.options]),
  reason: text,
  late: z.boolean(),
  at: text,
});

const checkViewSchema = gradedCheckSchema.and(
  z.object({ baseline: runResultSchema.nullable().describe('Its result on the base, or null if that is unknown') }),
);

export const missionViewSchema = z.object({
  key: text,
  status: missionStatusSchema,
  cause: failureCauseSchema.nullable(),
  reason: nullableText.describe('Why it booked root-cause or withdrawn'),
  waitingFor: nullableText.describe('What an open mission, or its review, is waiting for'),
  activity: activitySchema.nullable().describe('The set-up, build or check that has been running for a second or more'),
  intent: text,
  criteria: text,
  feedback: offerSchema.shape.feedback.unwrap().describe('The feedback on its earlier tries, oldest first'),
  workspace: text,
  room: text,
  roomsAsked: z.array(askedRoomSchema),
  lessons: z.array(lessonSchema),
  purpose: offerSchema.shape.purpose,
  trigger: offerSchema.shape.trigger,
  by: text,
  label: nullableText.describe('The name that an agent gave itself'),
  doer: z.object({ node: text, mind: text, model: nullableText, host: text }).nullable(),
  summary: nullableText.describe("The doer's last message"),
  checks: z.array(checkViewSchema).describe('The entries of hidden checks are last, and anonymous'),
  hiddenChecks: z
    .array(checkViewSchema)
    .optional()
    .describe('Only in `GET /api/commissions/:key`, for an operator or the credential that offered them'),
  noCheckFixed: z.boolean().describe('Whether it matches although no check went from failing to passing'),
  proof: proofSchema.nullable().describe('What the harness found in a delivery, besides the results of its checks'),
  changed: z.array(text),
  review: z.object({
    state: z.enum(['pending', 'approved', 'objected', 'unstaffed', ...absenceSchema.options]),
    approvals: z.int(),
    objections: z.int(),
    verdicts: z.array(verdictViewSchema),
  }),
  provisional: z.object({ outcome: outcomeSchema, reason: nullableText }).nullable(),
  settlement: z.object({ page: text, outcome: outcomeSchema, reason: nullableText, paid: z.boolean() }).nullable(),
  ruling: z.object({ verdict: rulingVerdictSchema, note: nullableText, by: text, at: text }).nullable(),
  card: z
    .object({ decision: z.enum(['granted', 'denied']), standing: z.boolean(), note: nullableText, by: text })
    .nullable(),
  decisionTag: text.describe('Changes when it is ruled on, replayed or superseded, or its approval card is decided'),
  queued: z.boolean().describe('Whether it is in the breaks queue'),
  authority: z.int(),
  parent: nullableText,
  replay: nullableText,
  weakened: z.array(weakenedTermSchema).describe("The terms in which an agent's replay is weaker than its parent"),
  after: nullableText,
  revisions: z.int().describe('Automatic revisions left'),
  protect: z.array(text),
  allow: offerSchema.shape.allow.unwrap().describe("The harness's rules that an operator waived"),
  maxUsd: z.number().nullable(),
  capabilities: z.array(text),
  deferredUntil: nullableText,
  isolation: offerSchema.shape.isolation,
  branch: nullableText,
  landing: z
    .object({
      state: landingStateSchema,
      commit: nullableText.describe('Set once it has landed'),
      reason: nullableText.describe('Why it has not landed'),
    })
    .nullable()
    .describe('Null if it cannot land: it has not matched, filled in place, or is merged, superseded or undone'),
  mergedAt: nullableText,
  undoneAt: nullableText,
  cost: costSchema,
  reviewCost: costSchema,
  harness: z.object({ stamp: text, version: text }).nullable(),
  runUrl: nullableText.describe("Its runs in Temporal's UI"),
  offeredAt: text,
  bookedAt: nullableText,
});
export type MissionView = z.infer<typeof missionViewSchema>;

export const offerResponseSchema = missionViewSchema.extend({ warnings: z.array(text) });
