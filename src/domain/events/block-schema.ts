import { z } from 'zod';

/** In the order that the protocol defines. The content key depends on this order. */
export const CATEGORIES = ['focus', 'issue', 'intent', 'motivation', 'commitment', 'perspective', 'mood'] as const;
export type Category = (typeof CATEGORIES)[number];

export const ROOM_PATTERN = /^[a-z0-9._-]{1,64}$/;
export const MAX_APPLICATION_BYTES = 524_288;

export const nodeIdSchema = z.string().regex(/^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/, 'must be a lowercase UUID');

// A lone surrogate has the same hash as U+FFFD, so two different texts could share one signature.
const signedTextSchema = z
  .string()
  .refine((text) => !/\p{Surrogate}/u.test(text) && text === text.normalize('NFC'), 'must be well-formed NFC text');
const blockKeySchema = z.string().regex(/^cmb-[0-9a-f]{64}$/);
const createParentsSchema = (keySchema: z.ZodString) =>
  z
    .array(keySchema)
    .max(256)
    .refine((keys) => new Set(keys).size === keys.length, 'must not repeat');

const categorySchema = z.strictObject({
  text: signedTextSchema,
  meta: z.strictObject({ key: z.string().regex(/^[0-9a-f]{64}$/), parents: createParentsSchema(z.string().max(256)) }),
});
const affectSchema = z.number().min(-1).max(1).optional();

const applicationSchema = z.strictObject({
  mediaType: z.string().regex(/^[a-z0-9][a-z0-9!#$&^_.+/-]*$/),
  schema: signedTextSchema,
  encoding: z.literal('base64url'),
  byteLength: z.int().min(0).max(MAX_APPLICATION_BYTES),
  digest: z.string().regex(/^sha256-[0-9a-f]{64}$/),
  data: z.string().regex(/^[\w-]*$/),
});

/** A Mesh Memory Protocol 2.0 record. An unknown category is dropped; any other unknown member is refused. */
export const blockSchema = z.strictObject({
  categories: z.object({
    focus: categorySchema,
    issue: categorySchema,
    intent: categorySchema,
    motivation: categorySchema,
    commitment: categorySchema,
    perspective: categorySchema,
    mood: categorySchema.extend({ valence: affectSchema, arousal: affectSchema }),
  }),
  metadata: z.strictObject({
    key: blockKeySchema,
    addressScheme: z.literal('mmp-cmb-merkle-v2'),
    signatureSuite: z.literal('mmp-sig-v2.0'),
    createdByNodeId: nodeIdSchema,
    createdBy: signedTextSchema.refine((label) => /^.{1,256}$/su.test(label), 'must be 1 to 256 characters'),
    createdTimestamp: z.int().min(0),
    room: z.string().regex(ROOM_PATTERN),
    to: nodeIdSchema.nullable(),
    lineage: z
      .strictObject({ parents: createParentsSchema(blockKeySchema), method: z.string().min(1).optional() })
      .nullable(),
    application: applicationSchema.nullish(),
    assertionId: z.string().regex(/^asrt-[0-9a-f]{64}$/),
    sigAlg: z.literal('ed25519'),
    sig: z.string().regex(/^[\w-]{86}$/),
  }),
});
export type Block = z.infer<typeof blockSchema>;
