import { useState } from 'react';
import type { GradedCheck } from '../../../domain/criteria/criteria.ts';
import { matchNoMessage } from '../../api/invalidation.ts';
import { useApiQuery } from '../../hooks/use-api-query.ts';
import { formatCount } from '../../lib/format.ts';
import { QueryView } from '../notices.tsx';

type CheckReference = { id: string; checkNumber: number };

const StoredOutput = ({ id, checkNumber }: CheckReference) => (
  <QueryView query={useApiQuery('checkOutput', { id, query: { check: checkNumber } }, matchNoMessage)}>
    {({ text }) => <pre className="output expanded">{text}</pre>}
  </QueryView>
);

/** Shows the excerpt of a failed check, and on request the stored output of any check. */
export function CheckOutput({ check, ...reference }: { check: GradedCheck } & CheckReference) {
  const [isExpanded, setIsExpanded] = useState(false);
  if (isExpanded) return <StoredOutput {...reference} />;
  return (
    <>
      {check.passed === false && check.output && <pre className="output">{check.output}</pre>}
      {check.outputLog && (
        <button type="button" className="show-more" onClick={() => setIsExpanded(true)}>
          Show the whole output ({formatCount(check.outputLog.byteCount, 'byte')})
        </button>
      )}
    </>
  );
}
