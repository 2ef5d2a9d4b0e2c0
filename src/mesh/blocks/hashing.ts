import { type Block, CATEGORIES, type Category } from '../../domain/events/block-schema.ts';
import { sha256 } from '../../domain/events/hash-chain.ts';

type FrameItem = string | number;
type UnsignedBlock = { categories: Block['categories']; metadata: Omit<Block['metadata'], 'assertionId' | 'sig'> };

function encodeFrame(tag: string, items: readonly FrameItem[]): string {
  return `${tag}\n${items.map((item) => `${Buffer.byteLength(String(item))}:${item}`).join('')}`;
}

const toSortedListItems = (members: readonly string[]): FrameItem[] => [
  members.length,
  ...members.toSorted((left, right) => Buffer.compare(Buffer.from(left), Buffer.from(right))),
];

export const computeCategoryKey = (name: Category, text: string): string =>
  sha256(encodeFrame('mmp-cmb-v1', [name, text]));

// The left subtree takes the largest power of two, so an odd leaf is never duplicated.
function computeMerkleRoot(keys: readonly string[]): string {
  if (keys.length === 1) return sha256(Buffer.from(`00${keys[0]}`, 'hex'));
  const splitIndex = 2 ** Math.floor(Math.log2(keys.length - 1));
  return sha256(
    Buffer.from(`01${computeMerkleRoot(keys.slice(0, splitIndex))}${computeMerkleRoot(keys.slice(splitIndex))}`, 'hex'),
  );
}

export const computeContentKey = (categories: Block['categories']): string =>
  `cmb-${computeMerkleRoot(CATEGORIES.map((name) => categories[name].meta.key))}`;

export function computeApplicationCommitment(application: Block['metadata']['application']): string {
  if (!application) return sha256(encodeFrame('mmp-app-v1', [0]));
  const { mediaType, schema, encoding, byteLength, digest } = application;
  return sha256(encodeFrame('mmp-app-v1', [1, mediaType, schema, encoding, byteLength, digest]));
}

/** Builds the text that a record's author signs. The assertion id is its hash. */
export function buildSigningPayload({ categories, metadata }: UnsignedBlock): string {
  const categoryParents = CATEGORIES.flatMap((name) => [name, ...toSortedListItems(categories[name].meta.parents)]);
  return encodeFrame('mmp-sig-v2.0', [
    '2.0',
    metadata.addressScheme,
    metadata.key,
    metadata.createdByNodeId,
    metadata.createdBy,
    metadata.createdTimestamp,
    metadata.room,
    metadata.to ?? '',
    ...toSortedListItems(metadata.lineage?.parents ?? []),
    sha256(encodeFrame('mmp-fp-v1', categoryParents)),
    computeApplicationCommitment(metadata.application),
  ]);
}

export const computeAssertionId = (payload: string): string => `asrt-${sha256(payload)}`;
