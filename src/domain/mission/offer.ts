import { z } from 'zod';
import { checkSchema, type GradedCheck, toUngradedCheck } from '../criteria/criteria.ts';
import { type Allowance, allowanceSchema } from '../proof/proof.ts';
import { feedbackSchema, feedbackTextSchema } from './feedback.ts';
import { hiddenChecksReferenceSchema, listAnonymousChecks } from './hidden-checks.ts';
import { repositoryConfigSchema } from './repository-config.ts';

export const MISSION_KEY_PATTERN = /^mission-[0-9a-f]{6,}$/;
export const MAX_REVISIONS = 5;

/** An enum schema that ignores letter case and outer whitespace. */
export const createCaseInsensitiveEnum = <const Words extends readonly [string, ...string[]]>(...words: Words) =>
  z.preprocess((value) => (typeof value === 'string' ? value.trim().toLowerCase() : value), z.enum(words));

/** Accepts a list or one string. Each entry may hold several values, separated by commas. */
const allowanceListSchema = z.preprocess(
  (value) => [value].flat().flatMap((entry) => (typeof entry === 'string' ? entry.split(',') : [entry])),
  z.array(createCaseInsensitiveEnum(...(allowanceSchema.options as [Allowance, ...Allowance[]]))),
);

const criteriaSchema = z.union([z.string(), z.array(z.string())], 'give text, or a list of texts').nullish();

/** The request of an operator or an agent to create a mission. */
export const offerRequestSchema = z.strictObject({
  intent: z.string().regex(/\S/, 'say what is to be done').describe('The work. It may hold CHECK clauses.'),
  criteria: criteriaSchema.describe('What would settle it: prose, and CHECK clauses.'),
  hiddenCriteria: criteriaSchema.describe('More CHECK clauses, which no doer or reviewer can read.'),
  workspace: z.string().min(1).nullish().describe('The directory to work in: an absolute path, or ~/path.'),
  maxUsd: z.number().positive().max(1e6).nullish().describe('The doer is stopped once it has cost more than this.'),
  isolation: createCaseInsensitiveEnum('worktree', 'none').nullish().describe('Fill in a git worktree, or in place.'),
  after: z
    .string()
    .trim()
    .toLowerCase()
    .regex(MISSION_KEY_PATTERN, 'give a mission key, such as mission-3f9a1c')
    .nullish()
    .describe("Start from this mission's result, once it matches."),
  revisions: z.int().min(0).max(MAX_REVISIONS).nullish().describe('Automatic replays of a delivery that would break.'),
  protect: z.array(z.string().min(1).max(1000)).max(200).nullish().describe('Globs that the doer must not change.'),
  allow: allowanceListSchema.nullish().describe("The harness's rules to waive. Requires the operator role."),
});
export type OfferRequest = z.infer<typeof offerRequestSchema>;

/** The fields of a replay that differ from its parent's. */
export const replayRequestSchema = offerRequestSchema.partial().extend({ feedback: feedbackTextSchema.nullish() });
export type ReplayRequest = z.infer<typeof replayRequestSchema>;

const seedSchema = z.object({ base: z.string(), commit: z.string() });
/** The change from `base` to `commit`. */
export type Seed = z.infer<typeof seedSchema>;

export const lessonSchema = z.object({ text: z.string(), mission: z.string(), consequence: z.string() });
export const askedRoomSchema = z.object({ room: z.string(), admitted: z.boolean(), why: z.string() });

const termsSchema = z.object({ checks: z.array(checkSchema), protect: z.array(z.string()) });
export type OfferTerms = z.infer<typeof termsSchema>;

/** What `xmesh.toml` contributed to an offer. */
const configuredTermsSchema = z.object({
  /** The directory that holds the file. */
  root: z.string(),
  /** The SHA-256 of the file's text. Null if only its approved settings remain. */
  hash: z.string().nullable(),
  /** The entries of the offer's `checks` and `protect` that its request did not have. */
  added: termsSchema,
  /** The entries of the file that no operator had approved. */
  unapproved: termsSchema,
  warnings: z.array(z.string()),
});

/** An offer as the blotter stores it: the request, and every value that was resolved at its creation. */
export const offerSchema = z.object({
  intent: z.string(),
  criteria: z.string(),
  checks: z.array(checkSchema),
  workspace: z.string(),
  /** `own`: created for the mission, on any host. `desk`: on the coordinator's host. `remote`: only on a worker. */
  place: z.enum(['own', 'desk', 'remote']),
  isolation: z.enum(['worktree', 'none']),
  /** Why the default isolation fell back to `none` inside a repository. */
  inPlaceReason: z.string().optional(),
  /** The commit that a worktree starts from. */
  base: z.string().nullable(),
  /** The commit at which the chain of replays began. A merge uses it as its base. */
  origin: z.string().nullable(),
  maxUsd: z.number().nullable(),
  /** The cost cap that applies while the mission counts as agent-triggered. */
  agentMaxUsd: z.number(),
  after: z.string().nullable(),
  revisions: z.int(),
  protect: z.array(z.string()),
  trigger: z.enum(['human', 'agent']),
  by: z.string(),
  label: z.string().nullable(),
  /** A standing room, or null for a new per-mission room. */
  room: z.string().nullable(),
  asked: z.array(askedRoomSchema),
  lessons: z.array(lessonSchema),
  purpose: z.enum(['offer', 'replay', 'revision', 'deep']),
  parent: z.string().nullable(),
  /** The host that holds the files of the mission which this one continues. */
  host: z.string().nullable(),
  /** The files that earlier tries changed, each with the hash that it had before the first. */
  inherited: z.array(z.object({ path: z.string(), original: z.string().nullable() })),
  /** The description of the parent's failure, for the doer's prompt. */
  failure: z.string().nullable(),
  capabilities: z.array(z.string()),
  /** Absent if the repository has no `xmesh.toml` and no approved settings. */
  config: repositoryConfigSchema.optional(),
  /** The branch on which it lands: the one checked out at the offer. Null for a detached HEAD; absent in format 1. */
  targetBranch: z.string().nullable().optional(),
  /** Present on a replay that a failed landing created: its number, from 1, and who queued that landing. */
  landingTry: z.object({ n: z.int(), by: z.string() }).optional(),
  /** The earlier tries' change, for a replay on a new base. Its worktree starts with that change uncommitted. */
  seed: seedSchema.optional(),
  /** The feedback on its earlier tries, oldest first. */
  feedback: z.array(feedbackSchema).optional(),
  /** Present if no try has changed anything since the latest feedback. */
  hasPendingFeedback: z.literal(true).optional(),
  /** The harness's rules that an operator waived. */
  allow: z.array(allowanceSchema).optional(),
  /** Absent if it has no hidden checks. `checks` never includes them. */
  hidden: hiddenChecksReferenceSchema.optional(),
  /** Present with `config`. */
  configured: configuredTermsSchema.optional(),
});
export type Offer = z.infer<typeof offerSchema>;

/** The offer's checks as a booking lists them, before grading. */
export const listUngradedChecks = ({ checks, hidden }: Pick<Offer, 'checks' | 'hidden'>): GradedCheck[] => [
  ...checks.map(toUngradedCheck),
  ...listAnonymousChecks(hidden),
];

/** The caller's identity. `name` and `role` come from the credential, never from the request. */
export type Caller = { name: string; role: 'operator' | 'agent'; label: string | null };
