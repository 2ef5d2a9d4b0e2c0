import { listAncestorDirectories } from '../../common/paths/hierarchy.ts';
import { sha256 } from '../../domain/events/hash-chain.ts';
import type { Mission } from '../../domain/mission/mission.ts';

const INDEXED_INTENT_LENGTH = 300;
// Each emoji, and each character of a script without spaces between words, counts as one word.
const SINGLE_CHARACTER_WORD = String.raw`[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{So}]`;
const WORD_PATTERN = new RegExp(
  String.raw`${SINGLE_CHARACTER_WORD}|(?:(?!${SINGLE_CHARACTER_WORD})[\p{L}\p{M}\p{N}])+`,
  'gu',
);

export const tokenizeText = (text: string): string[] => [
  ...new Set(text.normalize().toLowerCase().match(WORD_PATTERN)),
];
const tokenizeMission = ({ key, offer }: Mission): string[] =>
  tokenizeText(`${key} ${offer.intent.slice(0, INDEXED_INTENT_LENGTH)}`);

export const buildSearchText = (mission: Mission): string => ` ${tokenizeMission(mission).join(' ')}`;

/** The `Word` that indexes the missions at or under `directory`. No word of a text starts with a slash. */
export const toDirectoryWord = (directory: string): string => `/${sha256(directory).slice(0, 16)}`;

const listDirectoryWords = ({ offer: { workspace } }: Mission): string[] =>
  [workspace, ...listAncestorDirectories(workspace)].map(toDirectoryWord);

/** Returns the mission's `Word` rows in primary key order. */
export const toWordRows = (mission: Mission) =>
  [...tokenizeMission(mission), ...listDirectoryWords(mission)]
    .map((word) => ({ seq: mission.seq, word: new TextEncoder().encode(word) }))
    .sort((left, right) => Buffer.compare(left.word, right.word));
