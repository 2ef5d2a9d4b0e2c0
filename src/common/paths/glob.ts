import { posix } from 'node:path';

// Globs are matched by a finite automaton, not a backtracking regular expression, so that the time is linear in the
// length of the path for every glob.

type CharacterTest = (character: string) => boolean;
/** A state of the nondeterministic automaton. Without `test`, it moves to `next` and consumes no character. */
type AutomatonState = { id: number; test?: CharacterTest; next: AutomatonState[] };
/** Builds the states of one part of a glob, given the state that follows that part. */
type AutomatonFragment = (next: AutomatonState) => AutomatonState;
type StateSet = { states: AutomatonState[]; transitions: Map<string, StateSet> };

export interface GlobMatcher {
  /** Whether a glob matches `path` or one of its parent directories. */
  matchesPath(path: string): boolean;
  /** Whether a glob could match a path below `directory`. */
  mayMatchBelow(directory: string): boolean;
}

const MAX_CACHED_STATE_SETS = 5000;
/** An escaped character, a character class, a `**` that is a whole path segment, or any one character. */
const TOKEN = /\\.|\[[!^]?\]?[^\]/]*\]|(?<![^/{,])\*{2,}(?:\/|(?![^,}]))|./gsu;

let stateCount = 0;
const createState = (next: AutomatonState[], test?: CharacterTest): AutomatonState => ({
  id: stateCount++,
  test,
  next,
});
const ACCEPTING_STATE = createState([]);

const matchCharacter =
  (test: CharacterTest): AutomatonFragment =>
  (next) =>
    createState([next], test);
const matchSequence =
  (...fragments: AutomatonFragment[]): AutomatonFragment =>
  (next) =>
    fragments.reduceRight((state, fragment) => fragment(state), next);
const matchAnyOf =
  (...fragments: AutomatonFragment[]): AutomatonFragment =>
  (next) =>
    createState(fragments.map((fragment) => fragment(next)));
const matchRepeatedly =
  (fragment: AutomatonFragment): AutomatonFragment =>
  (next) => {
    const loop = createState([next]);
    loop.next.push(fragment(loop));
    return loop;
  };
const matchLiteral = (text: string): AutomatonFragment =>
  matchSequence(...[...text].map((expected) => matchCharacter((character) => character === expected)));

const EMPTY_FRAGMENT = matchSequence();
const NAME_CHARACTER = matchCharacter((character) => character !== '/');
const ANY_TEXT = matchRepeatedly(matchCharacter(() => true));
const ANY_DIRECTORIES = matchAnyOf(EMPTY_FRAGMENT, matchSequence(ANY_TEXT, matchLiteral('/')));

function parseCharacterClass(token: string): AutomatonFragment {
  const isNegated = /^\[[!^]/.test(token);
  const ranges = [...token.slice(isNegated ? 2 : 1, -1).matchAll(/(.)(?:-(.))?/gsu)];
  const isMember = (character: string) =>
    ranges.some(([, low = '', high = low]) => low <= character && character <= high);
  return matchCharacter((character) => character !== '/' && isMember(character) !== isNegated);
}

function parseToken(token: string): AutomatonFragment {
  if (token === '?') return NAME_CHARACTER;
  if (token === '*') return matchRepeatedly(NAME_CHARACTER);
  if (token.startsWith('**')) return token.endsWith('/') ? ANY_DIRECTORIES : ANY_TEXT;
  // Brackets are common in file names, as in app/[id].tsx, so a class also matches its own text.
  if (/^\[.+\]$/su.test(token)) return matchAnyOf(parseCharacterClass(token), matchLiteral(token));
  return matchLiteral(token.replace(/^\\(?=.)/su, ''));
}

/** Braces that are unbalanced or hold no comma are literal text. */
function parseGlob(glob: string): AutomatonFragment {
  const outermost: AutomatonFragment[] = [];
  const openGroups: AutomatonFragment[][][] = [];
  const appendFragment = (fragment: AutomatonFragment) => (openGroups.at(-1)?.at(-1) ?? outermost).push(fragment);
  for (const [token] of glob.matchAll(TOKEN)) {
    const group = openGroups.at(-1);
    if (token === '{') openGroups.push([[]]);
    else if (token === ',' && group) group.push([]);
    else if (token === '}' && group) {
      openGroups.pop();
      const alternatives = group.map((fragments) => matchSequence(...fragments));
      appendFragment(
        alternatives.length > 1
          ? matchAnyOf(...alternatives)
          : matchSequence(matchLiteral('{'), ...alternatives, matchLiteral('}')),
      );
    } else appendFragment(parseToken(token));
  }
  const unbalanced = openGroups.flatMap((group) =>
    group.flatMap((fragments, index) => [matchLiteral(index === 0 ? '{' : ','), ...fragments]),
  );
  return matchSequence(...outermost, ...unbalanced);
}

/**
 * As in .gitignore, a glob with no slash matches at any depth. One with a slash is relative to the workspace, or to a
 * directory above it for a path that starts with `../`. One that starts with `./` is relative to the workspace only.
 */
function anchorGlob(glob: string): AutomatonFragment {
  if (glob.startsWith('./')) return parseGlob(glob.slice(2));
  return matchSequence(glob.includes('/') ? matchRepeatedly(matchLiteral('../')) : ANY_DIRECTORIES, parseGlob(glob));
}

/** Supports `*`, `**`, `?`, `[a-z]` and `{a,b}`. Globs and paths are compared in Unicode NFC. */
export function compileGlobs(globs: readonly string[]): GlobMatcher {
  const descendants = matchAnyOf(EMPTY_FRAGMENT, matchSequence(matchLiteral('/'), ANY_TEXT));
  const anyGlob = matchAnyOf(...globs.map((glob) => anchorGlob(glob.normalize())));
  const initialState = matchSequence(anyGlob, descendants)(ACCEPTING_STATE);
  const cache = new Map<string, StateSet>();

  function getStateSet(seeds: readonly AutomatonState[]): StateSet {
    const reached = new Set(seeds);
    for (const state of reached) if (!state.test) for (const next of state.next) reached.add(next);
    const states = [...reached]
      .filter((state) => state.test || state === ACCEPTING_STATE)
      .sort((left, right) => left.id - right.id);
    const cacheKey = states.map(({ id }) => id).join();
    const stateSet = cache.get(cacheKey) ?? { states, transitions: new Map() };
    cache.set(cacheKey, stateSet);
    return stateSet;
  }

  let initialSet = getStateSet([initialState]);
  function consumeText(text: string): AutomatonState[] {
    if (cache.size > MAX_CACHED_STATE_SETS) {
      cache.clear();
      initialSet = getStateSet([initialState]);
    }
    let current = initialSet;
    for (const character of text.normalize()) {
      const next =
        current.transitions.get(character) ??
        getStateSet(current.states.flatMap((state) => (state.test?.(character) ? state.next : [])));
      current.transitions.set(character, next);
      current = next;
    }
    return current.states;
  }

  return {
    matchesPath: (path) => consumeText(path).includes(ACCEPTING_STATE),
    mayMatchBelow: (directory) => consumeText(`${directory}/`).length > 0,
  };
}

/**
 * Like `compileGlobs`, for paths relative to a workspace at `workspacePrefix` below its repository's root. A glob that
 * starts with `/` is relative to that root.
 */
export function compileWorkspaceGlobs(globs: readonly string[], workspacePrefix: string): GlobMatcher {
  const workspaceMatcher = compileGlobs(globs.filter((glob) => !glob.startsWith('/')));
  const rootGlobs = globs.filter((glob) => glob.startsWith('/'));
  if (rootGlobs.length === 0) return workspaceMatcher;
  const rootMatcher = compileGlobs(rootGlobs.map((glob) => `.${glob}`));
  const combineMatchers = (method: keyof GlobMatcher) => (path: string) =>
    workspaceMatcher[method](path) || rootMatcher[method](posix.join(workspacePrefix, path));
  return { matchesPath: combineMatchers('matchesPath'), mayMatchBelow: combineMatchers('mayMatchBelow') };
}
