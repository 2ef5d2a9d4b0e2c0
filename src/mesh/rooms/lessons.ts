import { z } from 'zod';
import type { Encoder } from '../encoding/encoder.ts';
import type { Vector } from '../encoding/vector.ts';

export const lessonRecordSchema = z.object({
  text: z.string(),
  mission: z.string(),
  consequence: z.enum(['matched', 'upheld', 'validated']),
  ask: z.string(),
  at: z.number(),
});
export type LessonRecord = z.infer<typeof lessonRecordSchema>;
export type Lesson = Omit<LessonRecord, 'ask' | 'at'>;
export type LessonMatch = { note: LessonRecord; similarity: number };

const MAX_LESSONS_IN_BRIEF = 4;
const MIN_SIMILARITY = 0.25;

/**
 * An inverted index of one room's lessons, so that an offer is compared only with lessons that share a word with it.
 */
export class LessonIndex {
  /** Oldest first. */
  readonly #byMission = new Map<string, LessonRecord>();
  readonly #byFeature = new Map<string, Map<LessonRecord, number>>();

  constructor(private readonly encoder: Encoder) {}

  get size(): number {
    return this.#byMission.size;
  }

  get(mission: string): LessonRecord | undefined {
    return this.#byMission.get(mission);
  }

  set(note: LessonRecord): void {
    this.delete(note.mission);
    this.#byMission.set(note.mission, note);
    for (const [feature, value] of this.encoder.encodeWording(note.ask))
      this.#byFeature.set(feature, (this.#byFeature.get(feature) ?? new Map()).set(note, value));
  }

  delete(mission: string): void {
    const note = this.#byMission.get(mission);
    if (!note) return;
    this.#byMission.delete(mission);
    for (const feature of this.encoder.encodeWording(note.ask).keys()) {
      const notes = this.#byFeature.get(feature);
      notes?.delete(note);
      if (notes?.size === 0) this.#byFeature.delete(feature);
    }
  }

  /**
   * Returns the lesson to evict from a full room: the oldest `matched` one, because a person's ruling is more valuable.
   */
  getEvictionCandidate(): LessonRecord | undefined {
    for (const note of this.#byMission.values()) if (note.consequence === 'matched') return note;
    return this.#byMission.values().next().value;
  }

  /** Returns the lessons whose intents are similar to `wording`, sorted by similarity, then newest first. */
  findSimilar(wording: Vector): LessonMatch[] {
    const similarities = new Map<LessonRecord, number>();
    for (const [feature, value] of wording)
      for (const [note, indexedValue] of this.#byFeature.get(feature) ?? [])
        similarities.set(note, (similarities.get(note) ?? 0) + value * indexedValue);
    const matches: LessonMatch[] = [];
    for (const [note, similarity] of similarities) if (similarity >= MIN_SIMILARITY) matches.push({ note, similarity });
    return matches.sort((left, right) => right.similarity - left.similarity || right.note.at - left.note.at);
  }
}

export const toLesson = ({ text, mission, consequence }: LessonRecord): Lesson => ({ text, mission, consequence });

/** Upheld objections come first, so that similar matches cannot displace them. Duplicate texts are removed. */
export function selectLessons(matches: readonly LessonMatch[]): Lesson[] {
  const getRank = ({ note }: LessonMatch) => (note.consequence === 'upheld' ? 0 : 1);
  const byText = new Map<string, Lesson>();
  for (const { note } of matches.toSorted((left, right) => getRank(left) - getRank(right))) {
    if (byText.size === MAX_LESSONS_IN_BRIEF) break;
    if (!byText.has(note.text)) byText.set(note.text, toLesson(note));
  }
  return [...byText.values()];
}
