import { type Block, CATEGORIES } from '../../domain/events/block-schema.ts';
import type { Identity } from '../blocks/identity.ts';
import { type CategoryTexts, NEUTRAL_TEXT, signRecord } from '../blocks/record.ts';
import type { Encoder } from '../encoding/encoder.ts';
import { type CategoryVectors, type CategoryWeights, checkTether } from './admission.ts';

/** The protocol's coding profile, without the categories that contain a mission's labels, which would always match. */
export const CONTENT_WEIGHTS = { focus: 2, issue: 1.5, commitment: 1.2 } satisfies CategoryWeights;

export const getCategoryTexts = ({ categories }: Block): CategoryTexts =>
  Object.fromEntries(
    CATEGORIES.flatMap((name) => (categories[name].text === NEUTRAL_TEXT ? [] : [[name, categories[name].text]])),
  );

export const encodeContent = (
  { focus = '', issue = '', commitment = '' }: CategoryTexts,
  encoder: Encoder,
): CategoryVectors => ({
  focus: encoder.encodeSubject(focus),
  issue: encoder.encodeSubject(issue),
  commitment: encoder.encodeSubject(commitment),
});

/** Creates the copy of `source` that `node` signs and stores after admitting it. */
export function createRemix(node: Identity, source: Block, changes: CategoryTexts, encoder: Encoder): Block {
  const original = getCategoryTexts(source);
  // The new perspective gives the remix a distinct key even if `changes` is empty.
  const texts = { ...original, ...changes, perspective: `${node.name}, from ${original.perspective ?? 'a peer'}` };
  const isTethered =
    Object.keys(changes).length === 0 ||
    checkTether(encodeContent(texts, encoder), encodeContent(original, encoder), CONTENT_WEIGHTS).tethered;
  const { room, key } = source.metadata;
  return signRecord(node, { texts, room, at: Date.now(), parents: isTethered ? [key] : [], method: 'svaf-baseline' });
}
