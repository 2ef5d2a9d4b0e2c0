import { NAME_SEPARATOR } from './run-recorder.ts';

const MAX_DEPTH = 32;

/** The suites that enclose the current line, in a format that shows nesting by indentation. */
export class SuiteStack {
  private suites: { indent: number; title: string }[] = [];

  open(indent: number, title: string): void {
    this.close(indent);
    if (this.suites.length < MAX_DEPTH) this.suites.push({ indent, title });
  }

  /** Closes the suites at `indent` or deeper. Returns the title of the one at `indent`, if any. */
  close(indent: number): string | undefined {
    const index = this.suites.findIndex((suite) => suite.indent >= indent);
    const [outermost] = index < 0 ? [] : this.suites.splice(index);
    return outermost?.indent === indent ? outermost.title : undefined;
  }

  /** The full name of the test `title` at `indent`. */
  qualifyName(indent: number, title: string): string {
    const enclosing = this.suites.filter((suite) => suite.indent < indent);
    return [...enclosing.map((suite) => suite.title), title].join(NAME_SEPARATOR);
  }
}
