import { useMemo } from 'react';
import { matchNoMessage } from '../../api/invalidation.ts';
import { useApiQuery } from '../../hooks/use-api-query.ts';
import { type DiffLine, parseDiffLines } from '../../lib/diff-lines.ts';
import { formatCount } from '../../lib/format.ts';
import { Panel } from '../layout.tsx';
import { QueryView } from '../notices.tsx';
import { TruncatedList } from '../truncated-list.tsx';

const LINE_BATCH_SIZE = 500;
const LINE_MARKERS = { added: '+', removed: '−', context: '', metadata: '' };

const DiffRow = ({ line: { kind, text, oldLineNumber, newLineNumber } }: { line: DiffLine }) =>
  kind === 'file' ? (
    <div className="file">{text}</div>
  ) : (
    <div className={kind}>
      <i>{oldLineNumber}</i>
      <i>{newLineNumber}</i>
      <b>{LINE_MARKERS[kind]}</b>
      <span>{text}</span>
    </div>
  );

function PatchPanel({ title, diff, fileCount }: { title: string; diff: string; fileCount?: number }) {
  const lines = useMemo(() => parseDiffLines(diff), [diff]);
  const countLines = (kind: DiffLine['kind']) => lines.filter((line) => line.kind === kind).length;
  const summary = `${formatCount(fileCount ?? countLines('file'), 'file')}, +${countLines('added')} −${countLines('removed')}`;
  return (
    <Panel title={title} aside={diff && summary}>
      <TruncatedList items={lines} batchSize={LINE_BATCH_SIZE} itemLabel="lines">
        {(visibleLines) => (
          <div className="diff">
            {visibleLines.map((line) => (
              <DiffRow key={line.index} line={line} />
            ))}
          </div>
        )}
      </TruncatedList>
      {fileCount === 0 && <p className="panel-body muted">It changed no file.</p>}
    </Panel>
  );
}

/** Shows a booking's immutable diff, and the diffs of earlier attempts that a merge would include. */
export const DiffPanels = ({ id, changedPaths }: { id: string; changedPaths: string[] }) => (
  <QueryView query={useApiQuery('diff', { id }, matchNoMessage)}>
    {({ diff, earlier }) => (
      <>
        <PatchPanel title="Diff" diff={diff} fileCount={changedPaths.length} />
        {earlier.map((attempt) => (
          <PatchPanel key={attempt.key} title={`Also delivered: the earlier try ${attempt.key}`} diff={attempt.diff} />
        ))}
      </>
    )}
  </QueryView>
);
