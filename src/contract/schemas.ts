import { z } from 'zod';
import { gradedCheckSchema, outputLogSchema } from '../domain/criteria/criteria.ts';
import { blockSchema } from '../domain/events/block-schema.ts';
import { landingStateSchema, outcomeSchema, pageSchema, roleSchema } from '../domain/events/events.ts';
import { activitySchema } from '../domain/mission/activity.ts';
import {
  createCaseInsensitiveEnum,
  lessonSchema,
  MISSION_KEY_PATTERN,
  offerRequestSchema,
  replayRequestSchema,
} from '../domain/mission/offer.ts';
import { snapshotFileSchema } from '../domain/mission/snapshot-file.ts';
import { CHECK_TRANSITIONS } from '../domain/proof/check-transition.ts';
import {
  missionViewSchema as mission,
  missionStatusSchema,
  offerResponseSchema,
  verdictViewSchema,
} from './mission-view.ts';
import { pruneRouteSchemas } from './prune-schemas.ts';
import { reportRouteSchemas } from './report-schemas.ts';
import type { RouteName } from './routes.ts';

const text = z.string();
const nullableText = text.nullable();
const count = z.int();
const emptyBodySchema = z.strictObject({});
const note = text.max(10_000).nullish();
const noteBodySchema = z.strictObject({ note });
const ifDecisionTag = text
  .max(100)
  .optional()
  .describe("A precondition: 409 unless this is still the mission's `decisionTag`");
const name = z
  .string()
  .trim()
  .toLowerCase()
  .regex(/^[a-z0-9][a-z0-9._-]{0,63}$/, 'use up to 64 letters, digits, dots, hyphens and underscores');

const MAX_LANDING_KEYS = 1000;
const missionKey = text.trim().toLowerCase().regex(MISSION_KEY_PATTERN, 'give a mission key, such as mission-3f9a1c');
const landingsSchema = z.object({
  missions: z.array(
    mission.pick({ key: true, workspace: true, landing: true }).extend({
      intent: text.describe('Its first line'),
      branch: nullableText,
      progress: nullableText.describe('What its running batch is doing'),
      replay: nullableText,
    }),
  ),
});

const pagingSchema = z.object({
  limit: z.coerce.number<number>().int().min(1).max(1000).default(100),
  cursor: text.regex(/^\d{1,9}$/, 'pass the `next` of the previous response').optional(),
});
const next = nullableText.describe('The cursor of the next page of results, which are older');

export const errorSchema = z.object({ error: z.object({ code: text, message: text, hint: text.optional() }) });

const eventViewSchema = z.looseObject({ seq: count, kind: text, mission: nullableText, at: text, node: text });
const stepSchema = z.object({ n: count, at: text, text });
const pageViewSchema = pageSchema.extend({
  id: text,
  at: text,
  note: z.object({ text, by: text }).nullable(),
  checkpoint: text.describe('Store it outside the root: `xmesh verify --checkpoint` then detects truncation'),
});
const requestViewSchema = z.object({ method: z.literal('POST'), path: text, body: z.record(text, text) });
const summaryFields = {
  key: text,
  intent: text.describe('Its first line'),
  reason: text,
  harnessObjection: nullableText,
  checkTransitions: z.array(z.enum(CHECK_TRANSITIONS)).describe('One for each check that was compared with the base'),
  bookedAt: text,
  decisionTag: mission.shape.decisionTag,
};
const mindViewSchema = z.object({ kind: text, model: nullableText }).nullable();
const nodeViewSchema = z.object({ nodeId: text, name: text, publicKey: text, role: text });
const roomViewSchema = z.object({
  name: text,
  charter: text,
  lessonCount: count,
  lessons: z.array(lessonSchema.extend({ at: text })),
});
const credentialViewSchema = z.object({ name: text, role: roleSchema, budgetUsd: z.number().nullable(), at: text });
const trustWorkspace = text.trim().min(1).describe('A directory of the repository');
const configHash = nullableText.describe('The SHA-256 of the text of xmesh.toml; null if there is no such file');
const trustViewSchema = z.object({
  root: text.describe('The directory that holds xmesh.toml'),
  hash: configHash,
  changes: z
    .array(z.object({ key: text, added: z.array(text), removed: z.array(text) }))
    .describe('How the file differs from the approved settings; after a POST, what it approved'),
  approval: z.object({ by: text, at: text, settings: z.record(text, z.unknown()) }).nullable(),
});
const offer = {
  body: offerRequestSchema,
  query: z.object({
    reuse: z.stringbool().optional().describe('Return the open mission with an identical offer, if there is one'),
  }),
  response: offerResponseSchema,
};

export const schemas = {
  health: { response: z.object({ ok: z.literal(true), version: text }) },
  openSession: {
    body: z.strictObject({
      passcode: text.trim().min(1),
      agent: z.union([text.trim().min(1).max(100), z.boolean()], 'give a name of up to 100 characters').nullish(),
    }),
    response: z.object({ token: text, role: roleSchema, team: text }),
  },
  revokeSession: { response: z.object({ revoked: z.boolean().describe('False for a passcode, which stays valid') }) },
  stationLink: { body: emptyBodySchema, response: z.object({ url: text }) },
  desk: {
    response: z.object({
      team: text,
      version: text,
      role: roleSchema,
      workspace: nullableText.describe('XMESH_WORKSPACE'),
      temporalUi: nullableText,
      sandbox: z.enum(['on', 'off', 'missing']),
      endOfDay: z.object({ at: text, timeZone: text }),
      hosts: z.array(
        z.object({
          name: text,
          open: z.boolean(),
          slots: count,
          doer: mindViewSchema,
          critic: mindViewSchema,
          workspace: nullableText,
          lowDisk: nullableText.describe('The free disk space that it needs before it starts a mission'),
        }),
      ),
      pauses: z.array(z.object({ host: text, vendor: text, reason: text, until: nullableText })),
      counts: z.record(missionStatusSchema, count),
    }),
  },

  offer,
  offerWorld: offer,
  preview: {
    body: offerRequestSchema,
    response: z.object({
      checks: z.array(gradedCheckSchema),
      workspace: nullableText.describe('Null for a fresh directory'),
      isolation: mission.shape.isolation,
      warnings: z.array(text),
    }),
  },
  missions: {
    query: pagingSchema.extend({
      status: createCaseInsensitiveEnum(...(missionStatusSchema.options as [string, ...string[]])).optional(),
      landing: createCaseInsensitiveEnum(...(landingStateSchema.options as [string, ...string[]])).optional(),
      outcome: createCaseInsensitiveEnum(...(outcomeSchema.options as [string, ...string[]]))
        .optional()
        .describe('The settled outcome, else the provisional one'),
      repository: text
        .trim()
        .max(4096)
        .regex(/^(\/|~(\/|$))\P{Cc}*$/u, 'give an absolute path, or ~/path')
        .optional()
        .describe('A directory that is, or contains, the workspace'),
      by: text.trim().toLowerCase().optional(),
      q: text.trim().max(200).optional().describe('Prefixes of words in the key or the start of the intent'),
    }),
    response: z.object({ commissions: z.array(mission), next }),
  },
  mission: { query: z.object({ wait: z.coerce.number<number>().min(0).max(3600).optional() }), response: mission },
  events: { response: z.object({ events: z.array(eventViewSchema) }) },
  evidence: {
    query: z.object({ after: z.coerce.number<number>().int().min(0).max(1e9).default(0).describe('A step number') }),
    response: z.object({ steps: z.array(stepSchema) }),
  },
  liveOutput: {
    query: z.object({
      cursor: text.regex(/^[0-9a-f]{8}-\d{1,15}$/, 'pass the `cursor` of the previous response').optional(),
    }),
    response: z.object({
      segments: z.array(
        activitySchema.extend({
          isContinued: z.boolean().describe('Whether the command started before `lines`'),
          skippedLineCount: count.describe('Lines before these that are no longer in memory'),
          lines: z.array(text),
        }),
      ),
      cursor: nullableText,
    }),
  },
  checkOutput: {
    query: z.object({ check: z.coerce.number<number>().int().min(1).describe('Its position in `checks`, from 1') }),
    response: z.object({
      command: text,
      text,
      outputLog: outputLogSchema
        .nullable()
        .describe("Null if nothing was stored; `text` is then the blotter's excerpt"),
    }),
  },
  diff: {
    response: z.object({
      diff: text,
      files: z.array(snapshotFileSchema),
      earlier: z
        .array(z.object({ key: text, diff: text }))
        .describe('The earlier attempts whose changes it delivers too, newest first'),
    }),
  },
  file: {
    query: z.object({ path: text.min(1).describe('Relative to the workspace') }),
    response: z.object({
      file: snapshotFileSchema,
      diff: text,
      before: nullableText.describe('Base64; null if the file did not exist or is booked by hash only'),
      after: nullableText.describe('The same, as booked'),
    }),
  },
  blocks: { response: z.object({ blocks: z.array(blockSchema) }) },
  rootCause: {
    response: z.object({
      fill: mission,
      objections: z.array(verdictViewSchema),
      harness: mission.shape.harness,
      implicated: z.object({
        resource: z.enum(['criteria', 'artefact', 'environment', 'constitution', 'rubric', 'unclear']),
        evidence: z.array(text),
      }),
      deep: z.object({ key: text, status: missionStatusSchema, answer: nullableText }).nullable(),
    }),
  },
  deepReport: { body: noteBodySchema, response: offerResponseSchema },
  replay: { ...offer, body: replayRequestSchema.extend({ ifDecisionTag }) },
  abandon: { body: z.strictObject({ reason: text.max(2000).nullish() }), response: mission },
  release: { body: noteBodySchema, response: mission },
  reviewAgain: { body: noteBodySchema, response: mission },
  merge: {
    body: z.strictObject({ unreviewed: z.boolean().optional(), note }),
    response: z.object({ key: text, workspace: text, merged: z.array(text), warnings: z.array(text) }),
  },
  undo: {
    body: emptyBodySchema,
    response: z.object({
      key: text,
      workspace: text,
      restored: z.array(text),
      savedTo: nullableText.describe('The directory with copies of the files that it overwrote or deleted'),
    }),
  },
  land: {
    body: z.strictObject({
      keys: z.array(missionKey).max(MAX_LANDING_KEYS).optional(),
      all: z.boolean().optional().describe('Every mission that is ready'),
      workspace: nullableText.optional().describe('With `all`: a path in the only repository to land in'),
    }),
    response: landingsSchema,
  },
  landings: {
    query: z.object({
      keys: text
        .transform((keys) => keys.split(','))
        .pipe(z.array(missionKey).max(MAX_LANDING_KEYS))
        .optional()
        .describe('Separated by commas'),
    }),
    response: landingsSchema,
  },
  // src/mesh validates the block, in the order that its protocol specifies.
  judge: { body: z.looseObject({}).describe('An MMP 2.0 record'), response: mission },
  rule: {
    body: z.strictObject({ verdict: createCaseInsensitiveEnum('validated', 'dismissed'), note, ifDecisionTag }),
    response: mission,
  },

  endOfDay: { body: noteBodySchema, response: pageViewSchema },
  pages: { query: pagingSchema, response: z.object({ pages: z.array(pageViewSchema), next }) },
  breaks: {
    query: pagingSchema,
    response: z.object({
      breaks: z.array(
        z.object({
          ...summaryFields,
          late: z.boolean(),
          exits: z.object({ validated: requestViewSchema, dismissed: requestViewSchema, replay: requestViewSchema }),
        }),
      ),
      next,
      attention: z.array(
        z.object({
          ...summaryFields,
          kind: z.enum(['provisional-break', 'root-cause', 'unreviewed', 'landing-failed']),
        }),
      ),
    }),
  },
  harness: {
    response: z.object({
      current: text.describe('The stamp that a mission would get now'),
      groups: z.array(
        z.object({
          stamp: text,
          bookings: count,
          matched: count,
          breaks: count,
          objections: count,
          approvals: count,
          matchedRate: z.number(),
          matchedRateInterval: z
            .object({ low: z.number(), high: z.number() })
            .describe('The 95% Wilson score interval'),
          usdPerMatched: z.number().nullable(),
        }),
      ),
    }),
  },
  page: { response: pageViewSchema },
  pageLines: {
    query: pagingSchema,
    response: z.object({
      lines: z.array(
        z.object({ key: text, outcome: outcomeSchema, reason: nullableText, paid: z.boolean(), payee: nullableText }),
      ),
      next,
    }),
  },

  report: reportRouteSchemas,
  prune: pruneRouteSchemas,
  authority: { response: z.object({ nodes: z.array(z.object({ node: text, name: text, authority: count })) }) },
  dispatches: {
    query: pagingSchema.extend({
      task: text.trim().toLowerCase().regex(MISSION_KEY_PATTERN, 'give a mission key').optional(),
    }),
    response: z.object({
      dispatches: z.array(
        z.object({
          adapter: nullableText,
          at: nullableText,
          cost_usd: z.number().nullable(),
          engine: nullableText,
          failed: z.boolean(),
          model: nullableText,
          refused: z.boolean(),
          role: text,
          round: count.nullable(),
          session: nullableText,
          task: nullableText,
          tokens_in: z.number().nullable(),
          tokens_out: z.number().nullable(),
        }),
      ),
      next,
    }),
  },
  budget: {
    response: z.object({
      windowMs: z.number(),
      pairs: z.array(
        z.object({
          channel: text,
          pair: z.array(text),
          spentUsd: z.number(),
          reservedUsd: z.number(),
          limitUsd: z.number(),
          until: nullableText.describe('When its next mission may start; null if now'),
        }),
      ),
    }),
  },
  approvals: {
    query: pagingSchema,
    response: z.object({
      approvals: z.array(
        z.object({
          ...summaryFields,
          id: text,
          capability: text,
          access: nullableText.describe('What a grant of a network capability allows'),
          workspace: text,
        }),
      ),
      next,
    }),
  },
  decideCard: {
    body: z.strictObject({
      decision: createCaseInsensitiveEnum('granted', 'denied'),
      standing: z.boolean().optional(),
      note,
      ifDecisionTag,
    }),
    response: z.object({ replay: nullableText.describe("The replay's key; null when denied") }),
  },
  grants: {
    query: pagingSchema,
    response: z.object({ grants: z.array(z.object({ id: text, workspace: text, capability: text, by: text })), next }),
  },
  revokeGrant: { response: z.object({ id: text }) },
  trust: { query: z.object({ workspace: trustWorkspace }), response: trustViewSchema },
  approveConfig: { body: z.strictObject({ workspace: trustWorkspace, hash: configHash }), response: trustViewSchema },
  rooms: { query: pagingSchema, response: z.object({ rooms: z.array(roomViewSchema), next }) },
  openRoom: {
    body: z.strictObject({ name, charter: text.trim().min(1).describe('What work belongs here') }),
    response: roomViewSchema,
  },
  nodes: { query: pagingSchema, response: z.object({ nodes: z.array(nodeViewSchema), next }) },
  registerJudge: {
    body: z.strictObject({
      nodeId: text.trim().toLowerCase().pipe(z.uuid()),
      name: text.trim().min(1).max(100),
      publicKey: text.trim(),
    }),
    response: nodeViewSchema,
  },
  credentials: { query: pagingSchema, response: z.object({ credentials: z.array(credentialViewSchema), next }) },
  mintCredential: {
    body: z.strictObject({
      name,
      role: createCaseInsensitiveEnum('agent', 'operator'),
      budgetUsd: z.number().positive().max(1e6).nullish(),
    }),
    response: credentialViewSchema.extend({ passcode: text }),
  },
  revokeCredential: { response: z.object({ name: text }) },
} satisfies Record<RouteName, { body?: z.ZodType; query?: z.ZodObject; response: z.ZodType }>;

type Schemas = typeof schemas;
type SchemaPart<Name extends RouteName, Key extends string> =
  Schemas[Name] extends Record<Key, infer Schema> ? Schema : never;

export type ResponseBody<Name extends RouteName> = z.output<Schemas[Name]['response']>;
export type RequestBody<Name extends RouteName> = z.output<SchemaPart<Name, 'body'>>;
export type RequestQuery<Name extends RouteName> = z.output<SchemaPart<Name, 'query'>>;
export type ErrorResponseBody = z.infer<typeof errorSchema>;

/** One message of `GET /api/stream`. */
export type StreamMessage =
  | { type: 'event'; data: z.infer<typeof eventViewSchema> }
  | { type: 'step'; data: z.infer<typeof stepSchema> & { mission: string } };
