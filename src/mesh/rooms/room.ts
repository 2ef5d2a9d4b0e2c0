import { truncateMiddle } from '../../common/text/truncate.ts';
import type { Block } from '../../domain/events/block-schema.ts';
import type { Identity } from '../blocks/identity.ts';
import { MAX_TEXT_LENGTH } from '../blocks/mission-blocks.ts';
import type { Encoder } from '../encoding/encoder.ts';
import { blendVectors, type Vector } from '../encoding/vector.ts';
import { type Admission, type AdmissionPolicy, evaluateAdmission } from '../nodes/admission.ts';
import { type NodeStore, openNodeStore } from '../nodes/node-store.ts';
import { createRemix } from '../nodes/remix.ts';
import { type Lesson, LessonIndex, type LessonRecord, lessonRecordSchema, selectLessons, toLesson } from './lessons.ts';

// Tuned for the lexical encoder on the tuning sets in test/fixtures. Anchors do not decay.
const ROOM_POLICY: AdmissionPolicy = {
  weights: { focus: 1 },
  alignedDrift: 0.5,
  guardedDrift: 0.7,
  ageShare: 0,
  freshnessMs: Number.POSITIVE_INFINITY,
};
// Only a near-duplicate lesson becomes an anchor: a lower threshold would let a room diverge from its charter.
const MIN_ANCHOR_SIMILARITY = 0.6;
const MAX_LESSON_ANCHORS = 3;
const CRITERIA_WEIGHT = 0.35;
const FIRST_SENTENCE_WEIGHT = 0.35;
const SENTENCE_END = /[.?!]\s|\n/;
const MAX_LESSONS = 5000;
const MAX_LESSON_LENGTH = 800;

export type OfferText = { intent: string; criteria: string };
export type EncodedOffer = { subject: Vector; wording: Vector };
export type Consequence = Lesson & { intent: string; source: Block };
export type RoomDescription = { lessons: (Lesson & { at: string })[]; lessonCount: number };
export type RoomDecision = { admitted: boolean; drift: number; why: string };

// The first sentence usually states the task, and later sentences give generic instructions.
function encodeIntentSubject(intent: string, encoder: Encoder): Vector {
  const [firstSentence = ''] = intent.trimStart().split(SENTENCE_END, 1);
  return blendVectors([
    [encoder.encodeSubject(intent), 1],
    [encoder.encodeSubject(firstSentence), FIRST_SENTENCE_WEIGHT],
  ]);
}

export function encodeOffer({ intent, criteria }: OfferText, encoder: Encoder): EncodedOffer {
  const addCriteria = (intentVector: Vector, criteriaVector: Vector) =>
    blendVectors([
      [intentVector, 1],
      [criteriaVector, CRITERIA_WEIGHT],
    ]);
  return {
    subject: addCriteria(encodeIntentSubject(intent, encoder), encoder.encodeSubject(criteria)),
    wording: addCriteria(encoder.encodeWording(intent), encoder.encodeWording(criteria)),
  };
}

function formatAdmission({ decision, drift }: Admission, precedent: string | undefined): string {
  const anchorDescription = precedent ? `the charter and the lesson of ${precedent}` : 'the charter';
  const comparison = decision === 'rejected' ? 'over' : 'within';
  const driftDescription = `drift ${Math.max(drift, 0).toFixed(2)} from ${anchorDescription}, ${comparison} the limit of ${ROOM_POLICY.guardedDrift}`;
  return `${decision === 'redundant' ? 'familiar' : decision}: ${driftDescription}`;
}

/** A standing room. It exposes admission decisions and a few lessons, but not its store, which opens lazily. */
export class Room {
  readonly #charterSubject: Vector;
  #openedStore: NodeStore<LessonRecord> | undefined;
  #loadedIndex: LessonIndex | undefined;

  constructor(
    readonly identity: Identity,
    readonly charter: string,
    private readonly options: { name: string; nodeDirectory: string; encoder: Encoder },
  ) {
    // A name such as "legal" often states a subject that the charter omits.
    this.#charterSubject = options.encoder.encodeSubject(`${options.name}: ${charter}`);
  }

  get #store(): NodeStore<LessonRecord> {
    this.#openedStore ??= openNodeStore(this.options.nodeDirectory, { note: lessonRecordSchema, synced: true });
    return this.#openedStore;
  }

  get #index(): LessonIndex {
    if (this.#loadedIndex) return this.#loadedIndex;
    const index = new LessonIndex(this.options.encoder);
    for (const note of this.#store.listNewest(MAX_LESSONS).reverse()) index.set(note);
    this.#loadedIndex = index;
    return index;
  }

  evaluateOffer(ask: EncodedOffer): RoomDecision {
    // The protocol would treat an empty vector as a cold start and admit it.
    if (ask.subject.size === 0) return { admitted: false, drift: 1, why: 'rejected: the offer names no subject' };
    const precedents = this.#index
      .findSimilar(ask.wording)
      .slice(0, MAX_LESSON_ANCHORS)
      .filter(({ similarity }) => similarity >= MIN_ANCHOR_SIMILARITY);
    const { encoder } = this.options;
    const anchors = [this.#charterSubject, ...precedents.map(({ note }) => encodeIntentSubject(note.ask, encoder))];
    const toAnchor = (focus: Vector) => ({ vectors: { focus }, ageMs: 0 });
    const admission = evaluateAdmission(toAnchor(ask.subject), anchors.map(toAnchor), ROOM_POLICY);
    const why = formatAdmission(admission, precedents[0]?.note.mission);
    return { admitted: admission.decision !== 'rejected', drift: admission.drift, why };
  }

  findLessons(ask: EncodedOffer): Lesson[] {
    return selectLessons(this.#index.findSimilar(ask.wording));
  }

  // A consequence reports an outcome, so it is never rejected as redundant, and each can be retracted separately.
  recordLesson({ mission, consequence, intent, text: fullText, source }: Consequence): void {
    const { encoder } = this.options;
    const ask = truncateMiddle(intent, MAX_TEXT_LENGTH);
    const text = truncateMiddle(fullText.trim() || intent, MAX_LESSON_LENGTH);
    const previousLesson = this.#index.get(mission);
    if (previousLesson?.consequence === consequence && previousLesson.text === text && previousLesson.ask === ask)
      return;
    // A replay keeps its room whatever its intent. If the room would not admit that intent, only a ruling is stored.
    if (consequence === 'matched' && !this.evaluateOffer(encodeOffer({ intent, criteria: '' }, encoder)).admitted) {
      this.retractLesson(mission);
      return;
    }
    const note = { text, mission, consequence, ask, at: Date.now() };
    const block = createRemix(
      this.identity,
      source,
      { focus: ask, motivation: `${consequence} in ${mission}: ${text}` },
      encoder,
    );
    const evicted = !previousLesson && this.#index.size >= MAX_LESSONS ? this.#index.getEvictionCandidate() : undefined;
    this.#store.write([{ id: mission, note, block }], evicted ? [evicted.mission] : []);
    if (evicted) this.#index.delete(evicted.mission);
    this.#index.set(note);
  }

  retractLesson(mission: string): void {
    this.#store.write([], [mission]);
    this.#loadedIndex?.delete(mission);
  }

  describeLessons(limit: number): RoomDescription {
    const lessons = this.#store
      .listNewest(limit)
      .map((note) => ({ ...toLesson(note), at: new Date(note.at).toISOString() }));
    return { lessons, lessonCount: this.#store.count() };
  }

  close(): void {
    this.#openedStore?.close();
  }
}
