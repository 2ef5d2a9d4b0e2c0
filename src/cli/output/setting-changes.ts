import type { ResponseBody } from '../../contract/schemas.ts';
import { formatHangingIndent, printLines } from './terminal.ts';

/** Prints every entry in full, since an operator approves what is printed. */
export function printSettingChanges(changes: ResponseBody<'trust'>['changes']): void {
  for (const { key, added, removed } of changes) {
    printLines(
      `  ${key}`,
      ...removed.map((entry) => formatHangingIndent('    - ', entry)),
      ...added.map((entry) => formatHangingIndent('    + ', entry)),
    );
  }
}
