import type { z } from 'zod';
import { ServiceError } from '../../common/errors.ts';
import {
  type Block,
  blockSchema,
  CATEGORIES,
  type Category,
  MAX_APPLICATION_BYTES,
} from '../../domain/events/block-schema.ts';
import { sha256 } from '../../domain/events/hash-chain.ts';
import { buildSigningPayload, computeAssertionId, computeCategoryKey, computeContentKey } from './hashing.ts';
import { decodeBase64url, type Identity, verifySignature } from './identity.ts';

/** The text of a category that a block does not use. */
export const NEUTRAL_TEXT = 'neutral';

const MAX_CATEGORY_TEXT_BYTES = 262_144;
const MAX_RECORD_TEXT_BYTES = 524_288;
const MAX_RECORD_BYTES = 737_280;
const MAX_LABEL_LENGTH = 256;

export type CategoryTexts = Partial<Record<Category, string>>;
type RecordFields = {
  texts: CategoryTexts;
  room: string;
  at: number;
  parents: readonly string[];
  method: string;
  application?: { schema: string; json: object };
};

// The UTF-8 round trip replaces a lone surrogate with U+FFFD.
const canonicalizeText = (text: string): string => Buffer.from(text).toString().normalize('NFC');

function encodeApplication({
  schema,
  json,
}: NonNullable<RecordFields['application']>): Block['metadata']['application'] {
  const bytes = Buffer.from(JSON.stringify(json));
  if (bytes.length > MAX_APPLICATION_BYTES)
    throw createMalformedBlockError(
      `its application data has ${bytes.length} bytes; the maximum is ${MAX_APPLICATION_BYTES}`,
    );
  return {
    mediaType: 'application/json',
    schema,
    encoding: 'base64url',
    byteLength: bytes.length,
    digest: `sha256-${sha256(bytes)}`,
    data: bytes.toString('base64url'),
  };
}

export function signRecord(author: Identity, fields: RecordFields): Block {
  const buildCategory = (name: Category) => {
    const text = canonicalizeText(fields.texts[name] || NEUTRAL_TEXT);
    return { text, meta: { key: computeCategoryKey(name, text), parents: [] } };
  };
  const categories = {
    focus: buildCategory('focus'),
    issue: buildCategory('issue'),
    intent: buildCategory('intent'),
    motivation: buildCategory('motivation'),
    commitment: buildCategory('commitment'),
    perspective: buildCategory('perspective'),
    mood: buildCategory('mood'),
  };
  const metadata = {
    key: computeContentKey(categories),
    addressScheme: 'mmp-cmb-merkle-v2',
    signatureSuite: 'mmp-sig-v2.0',
    createdByNodeId: author.nodeId,
    createdBy: [...canonicalizeText(author.name)].slice(0, MAX_LABEL_LENGTH).join(''),
    createdTimestamp: Math.floor(fields.at),
    room: fields.room,
    to: null,
    lineage: fields.parents.length > 0 ? { parents: [...new Set(fields.parents)], method: fields.method } : null,
    application: fields.application ? encodeApplication(fields.application) : null,
    sigAlg: 'ed25519',
  } as const;
  const payload = buildSigningPayload({ categories, metadata });
  return { categories, metadata: { ...metadata, assertionId: computeAssertionId(payload), sig: author.sign(payload) } };
}

export const createMalformedBlockError = (reason: string, options?: ErrorOptions): ServiceError =>
  new ServiceError(
    'invalid',
    'malformed-block',
    `The block is malformed: ${reason}.`,
    'Send a Mesh Memory Protocol 2.0 record. examples/judge.mjs shows how to build one.',
    options,
  );

/** Returns the protocol's names of the size limits that `block` exceeds. */
export function listExceededLimits(block: Block): string[] {
  const textBytes = CATEGORIES.map((name) => Buffer.byteLength(block.categories[name].text));
  const exceeded = {
    MAX_CATEGORY_TEXT: Math.max(...textBytes) > MAX_CATEGORY_TEXT_BYTES,
    MAX_RECORD_TEXT: textBytes.reduce((sum, bytes) => sum + bytes) > MAX_RECORD_TEXT_BYTES,
    MAX_RECORD_BYTES: Buffer.byteLength(JSON.stringify(block)) > MAX_RECORD_BYTES,
  };
  return Object.entries(exceeded).flatMap(([limit, isExceeded]) => (isExceeded ? [limit] : []));
}

export function formatZodIssue({ issues: [issue] }: z.ZodError): string {
  return `${issue?.path.join('.') || 'the top level'}: ${issue?.message.slice(0, 200)}`;
}

function assertValidApplication({ data, byteLength, digest }: NonNullable<Block['metadata']['application']>): void {
  const bytes = decodeBase64url(data);
  if (bytes?.length !== byteLength || `sha256-${sha256(bytes)}` !== digest)
    throw createMalformedBlockError("the application's byteLength and digest do not describe its data");
}

/** Validates the schema, sizes and hashes of `record`, but not its signature. */
export function parseBlockRecord(record: unknown): Block {
  const parsed = blockSchema.safeParse(record);
  if (!parsed.success) throw createMalformedBlockError(formatZodIssue(parsed.error));
  const block = parsed.data;
  const { categories, metadata } = block;
  const exceeded = listExceededLimits(block);
  if (exceeded.length > 0) throw createMalformedBlockError(`it is over the protocol's ${exceeded.join(' and ')}`);
  if (metadata.application) assertValidApplication(metadata.application);
  const alteredCategory = CATEGORIES.find(
    (name) => categories[name].meta.key !== computeCategoryKey(name, categories[name].text),
  );
  if (alteredCategory)
    throw createMalformedBlockError(`categories.${alteredCategory}.meta.key is not the hash of its text`);
  if (metadata.key !== computeContentKey(categories))
    throw createMalformedBlockError('metadata.key is not the root of its categories');
  if (metadata.assertionId !== computeAssertionId(buildSigningPayload(block)))
    throw createMalformedBlockError('metadata.assertionId is not the hash of its signing payload');
  return block;
}

export function assertValidSignature(block: Block, publicKey: string): void {
  if (verifySignature(publicKey, buildSigningPayload(block), block.metadata.sig)) return;
  throw new ServiceError(
    'forbidden',
    'bad-signature',
    `The block is not signed by the key of node ${block.metadata.createdByNodeId}.`,
    'Sign it with the key that was registered for that node.',
  );
}
