import { LRUCache } from 'lru-cache';
import { stemmer } from 'stemmer';

/** Stop words: English function words, and verbs and nouns that occur in tasks of any subject. */
const STOP_WORDS = `
  a about above after again against all also always am an and another any anyone anything are around as at away back be
  because been before being below between both but by can cannot could did didn do does doesn doing don done down during
  each either else etc even ever every everything few for from had has have having he her here him his how however i if in
  including instead into is isn it its itself just less like ll many may me might more most much must my never next no nor
  not nothing now of off often on once one only onto or other our ours out over own per please re really same she should
  since so some someone something sometimes still such than that the their them then there these they thing this those
  three through to too two under until up upon us ve very via was way we well were what when where whether which while who
  whole whose why will with within without won would yet you your
  add belong bug change check code cover create current ensure exist file find first fix get give go goes good handle
  help implement improve issue keep last let look make move need new old pass project put related remove replace repo right
  room run see set show start stop sure take task team try turn update use want work write
  able actually ago ahead allow already anywhere bad best better big break broken call come day easy end enough error
  everyone everywhere fail far five four full great half happen hour large late later least list little long lot main
  minute miss month name night nobody number ones part people per person place rather real say second shouldn simple
  single small tell ten time today twice user week went wrong year yesterday
  js json jsx lib md mjs py src ts tsx txt`;

const MAX_CACHED_STEMS = 50_000;

const stopWords = new Set(STOP_WORDS.trim().split(/\s+/));
const stopStems = new Set([...stopWords].map(stemmer));

export const isStopWord = (word: string): boolean => stopWords.has(word);
export const isStopStem = (stem: string): boolean => stopStems.has(stem);

const stemCache = new LRUCache<string, string>({ max: MAX_CACHED_STEMS, memoMethod: (word) => stemmer(word) });

export const getStem = (word: string): string => stemCache.memo(word);
