import { getErrorMessage, ServiceError } from '../../common/errors.ts';
import type { ServiceLogger } from '../../common/logger.ts';
import { ROOM_PATTERN } from '../../domain/events/block-schema.ts';
import { type Identity, openIdentity } from '../blocks/identity.ts';
import type { Encoder } from '../encoding/encoder.ts';
import type { Lesson } from './lessons.ts';
import {
  type Consequence,
  type EncodedOffer,
  encodeOffer,
  type OfferText,
  Room,
  type RoomDecision,
  type RoomDescription,
} from './room.ts';

const MAX_ROOMS = 200;
const MAX_CHARTER_LENGTH = 4000;
const MAX_RECORDED_DECISIONS = 8;
const MAX_LESSONS_DESCRIBED = 1000;
/** Placement is ambiguous if two rooms admit an offer with drifts that differ by less than this. */
const AMBIGUITY_MARGIN = 0.05;

type RoomDefinition = { name: string; charter: string };
type RoomPlacement = {
  room: string | null;
  asked: { room: string; admitted: boolean; why: string }[];
  lessons: Lesson[];
};

const isReserved = (name: string): boolean => name === 'default' || name.startsWith('mission-');

function assertValidRoom({ name, charter }: RoomDefinition, encoder: Encoder): void {
  const createError = (code: string, message: string, hint: string) => new ServiceError('invalid', code, message, hint);
  if (!ROOM_PATTERN.test(name))
    throw createError(
      'bad-room-name',
      `${JSON.stringify(name.slice(0, 80))} is not a valid room name.`,
      'Use 1 to 64 lowercase letters, digits, ".", "_" or "-".',
    );
  if (isReserved(name))
    throw createError(
      'bad-room-name',
      `The room name "${name}" is reserved.`,
      'Use neither "default" nor "mission-…".',
    );
  if (charter.length > MAX_CHARTER_LENGTH)
    throw createError(
      'bad-charter',
      `The charter has ${charter.length} characters; the maximum is ${MAX_CHARTER_LENGTH}.`,
      'A few sentences work best.',
    );
  if (encoder.encodeSubject(charter).size === 0)
    throw createError(
      'bad-charter',
      'The charter names no subject.',
      'Say what work belongs here, in the words offers use.',
    );
}

/** The standing rooms of one deployment. Each room decides on admission itself; this class compares the decisions. */
export class RoomRegistry {
  readonly #rooms = new Map<string, Room>();

  constructor(
    private readonly options: { getNodeDirectory(name: string): string; encoder: Encoder; log: ServiceLogger },
  ) {}

  /**
   * Validates a new room, given `existingRoomCount` others, and returns its identity. It gets no offers until it is
   * opened.
   */
  prepareRoom(room: RoomDefinition, existingRoomCount: number): Identity {
    assertValidRoom(room, this.options.encoder);
    if (existingRoomCount >= MAX_ROOMS)
      throw new ServiceError('conflict', 'too-many-rooms', `A deployment has at most ${MAX_ROOMS} standing rooms.`);
    return openIdentity(this.options.getNodeDirectory(room.name), `room-${room.name}`);
  }

  open({ name, charter }: RoomDefinition): Identity {
    const { getNodeDirectory, encoder } = this.options;
    const existing = this.#rooms.get(name);
    if (existing?.charter === charter) return existing.identity;
    if (existing)
      throw new ServiceError(
        'conflict',
        'duplicate-room',
        `Room "${name}" exists with another charter.`,
        'Use another name.',
      );
    const identity = this.prepareRoom({ name, charter }, this.#rooms.size);
    this.#rooms.set(name, new Room(identity, charter, { name, nodeDirectory: getNodeDirectory(name), encoder }));
    return identity;
  }

  routeOffer(offer: OfferText): RoomPlacement {
    if (this.#rooms.size === 0) return { room: null, asked: [], lessons: [] };
    const encodedOffer = encodeOffer(offer, this.options.encoder);
    const decisions = [...this.#rooms]
      .map(([name, room]) => ({ name, room, ...this.#queryRoom(room, encodedOffer) }))
      .sort((left, right) => Number(right.admitted) - Number(left.admitted) || left.drift - right.drift);
    const [best] = decisions;
    const candidates = decisions.filter(
      ({ admitted, drift }) => admitted && best && drift - best.drift < AMBIGUITY_MARGIN,
    );
    const selected = candidates.length === 1 ? best : undefined;
    const asked = decisions.slice(0, MAX_RECORDED_DECISIONS).map((decision) => ({
      room: decision.name,
      admitted: decision.admitted,
      why:
        !selected && candidates.includes(decision)
          ? `${decision.why}; another room fits as well, so neither hosts it`
          : decision.why,
    }));
    return { room: selected?.name ?? null, asked, lessons: selected?.room.findLessons(encodedOffer) ?? [] };
  }

  findLessons(name: string, offer: OfferText): Lesson[] {
    return this.#rooms.get(name)?.findLessons(encodeOffer(offer, this.options.encoder)) ?? [];
  }

  recordLesson(name: string, consequence: Consequence): void {
    this.#getStandingRoom(name)?.recordLesson(consequence);
  }

  retractLesson(name: string, mission: string): void {
    this.#getStandingRoom(name)?.retractLesson(mission);
  }

  describeLessons(name: string, limit: number): RoomDescription {
    const boundedLimit = Math.max(0, Math.min(Math.floor(limit), MAX_LESSONS_DESCRIBED));
    return this.#rooms.get(name)?.describeLessons(boundedLimit) ?? { lessons: [], lessonCount: 0 };
  }

  close(): void {
    for (const room of this.#rooms.values()) room.close();
  }

  // A mission's own room has no store. Any other unknown name throws, so that a lesson is not lost silently.
  #getStandingRoom(name: string): Room | undefined {
    const room = this.#rooms.get(name);
    if (room || isReserved(name)) return room;
    throw new ServiceError('missing', 'unknown-room', `No standing room "${name}" is open.`);
  }

  // A corrupt store in one room must not fail every offer.
  #queryRoom(room: Room, encodedOffer: EncodedOffer): RoomDecision {
    try {
      return room.evaluateOffer(encodedOffer);
    } catch (error) {
      this.options.log.error(
        { node: room.identity.name, reason: getErrorMessage(error) },
        'A room cannot read its store',
      );
      return { admitted: false, drift: 1, why: 'no answer: the room cannot read its store' };
    }
  }
}
