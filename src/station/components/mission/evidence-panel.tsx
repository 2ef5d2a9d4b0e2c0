import { useLayoutEffect, useRef, useState } from 'react';
import type { QueryResult } from '../../hooks/use-api-query.ts';
import type { EvidenceStepView } from '../../hooks/use-evidence.ts';
import { formatCount, formatNumber } from '../../lib/format.ts';
import { Panel } from '../layout.tsx';
import { QueryView } from '../notices.tsx';

const STEP_BATCH_SIZE = 200;
const AUTO_SCROLL_THRESHOLD_PX = 40;

export const StepList = ({ steps, citedNumbers = [] }: { steps: EvidenceStepView[]; citedNumbers?: number[] }) => (
  <ol className="steps">
    {steps.map(({ n: stepNumber, text }) => (
      <li key={stepNumber} className={citedNumbers.includes(stepNumber) ? 'cited' : undefined}>
        <span>step {stepNumber}</span>
        <pre>{text}</pre>
      </li>
    ))}
  </ol>
);

/** Shows the newest steps, and scrolls to each new one unless the user has scrolled up. */
function StepLog({ steps }: { steps: EvidenceStepView[] }) {
  const [visibleCount, setVisibleCount] = useState(STEP_BATCH_SIZE);
  const containerRef = useRef<HTMLDivElement>(null);
  const isAtEnd = useRef(true);
  useLayoutEffect(() => {
    if (steps.length > 0 && isAtEnd.current) containerRef.current?.scrollTo(0, containerRef.current.scrollHeight);
  }, [steps.length]);
  return (
    <div
      ref={containerRef}
      className="scroll-y"
      role="log"
      onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) => {
        isAtEnd.current = scrollHeight - scrollTop - clientHeight < AUTO_SCROLL_THRESHOLD_PX;
      }}
    >
      {steps.length > visibleCount && (
        <button type="button" className="show-more" onClick={() => setVisibleCount(visibleCount + STEP_BATCH_SIZE)}>
          Show earlier steps ({formatNumber(steps.length - visibleCount)} left)
        </button>
      )}
      <StepList steps={steps.slice(-visibleCount)} />
    </div>
  );
}

export const EvidencePanel = ({ query, isOpen }: { query: QueryResult<EvidenceStepView[]>; isOpen: boolean }) => (
  <Panel title="Evidence" aside={query.data && formatCount(query.data.length, 'step')}>
    <QueryView query={query}>
      {(steps) =>
        steps.length > 0 ? (
          <StepLog steps={steps} />
        ) : (
          <p className="panel-body muted">
            {isOpen ? 'Steps appear here as the doer takes them.' : 'The doer reported no steps.'}
          </p>
        )
      }
    </QueryView>
  </Panel>
);
