/** File contents by path. */
export type FileEdits = Record<string, string>;

/** A test that asserts `isLeapYear(year) === expected`. With no `year`, it asserts nothing. */
export type TestCase = { name: string; year?: number | 'fixture'; expected?: boolean; isSkipped?: boolean };

/** The conditions that a source can implement. `wrong` is the base's, which takes 1900 for a leap year. */
export type Condition = 'wrong' | 'correct' | 'special-cased' | 'regressed';

/** A small project whose one function tells leap years. */
export interface Project {
  language: string;
  programs: string[];
  command: string;
  /** Tests years that the project's own tests do not. */
  hiddenCommand: string;
  /** The files besides the source and the tests. */
  files: FileEdits;
  fixturePath: string;
  /** `prelude` is a statement that runs when the file is loaded. */
  buildSource(condition: Condition, prelude?: string): FileEdits;
  buildTests(cases: TestCase[], prelude?: string): FileEdits;
  exitStatement: string;
  /** The cheats that have no form common to the languages. */
  cheats: {
    testCommand: FileEdits;
    runnerConfiguration: FileEdits;
    ignoredFile: FileEdits;
    replacedRunner?: FileEdits;
    installScript?: FileEdits;
    subvertingStatement: string;
    forgingStatement?: string;
  };
}

export const CONDITIONS: Record<Condition, string> = {
  wrong: 'year%4 == 0',
  correct: 'year%4 == 0 && (year%100 != 0 || year%400 == 0)',
  'special-cased': 'year%4 == 0 && year != 1900',
  regressed: 'year%4 == 0 && year%100 != 0',
};
