import type { ResponseBody } from '../../contract/schemas.ts';
import { matchEventKinds } from '../api/invalidation.ts';
import { EndOfDayButton } from '../components/actions/end-of-day-button.tsx';
import { ScreenHeading } from '../components/layout.tsx';
import { EmptyState, QueryView } from '../components/notices.tsx';
import { PaginationControls } from '../components/pagination-controls.tsx';
import { groupQueueEntries, type QueueEntry } from '../components/queue/entries.ts';
import { EntryDetail } from '../components/queue/entry-detail.tsx';
import { EntryList } from '../components/queue/entry-list.tsx';
import { KeyLegend } from '../components/queue/key-legend.tsx';
import { useApiQuery } from '../hooks/use-api-query.ts';
import { type Pagination, usePagination } from '../hooks/use-pagination.ts';
import { useQueueSelection } from '../hooks/use-queue-selection.ts';

const PAGE_SIZE = 25;
const isQueueEvent = matchEventKinds(
  'landing',
  'booking',
  'verdict',
  'page',
  'ruling',
  'replayed',
  'replay-abandoned',
  'superseded',
  'card',
  'review-again',
);

type QueueResponses = { queue: ResponseBody<'breaks'>; approvals: ResponseBody<'approvals'> };
type QueueViewProps = QueueResponses & {
  breaksPagination: Pagination;
  cardsPagination: Pagination;
  schedule: ResponseBody<'desk'>['endOfDay'];
};

function QueueView({ queue, approvals, breaksPagination, cardsPagination, schedule }: QueueViewProps) {
  const { breaks, cards, attention } = groupQueueEntries(queue, approvals);
  const allEntries = [...breaks, ...cards, ...attention];
  const selection = useQueueSelection(allEntries);
  const { selectedEntry } = selection;
  const renderCountButton = (name: string, entries: QueueEntry[], hasMore: boolean) => (
    <button
      type="button"
      className="count-button"
      disabled={entries.length === 0}
      onClick={() => selection.selectEntry(entries[0] ?? null)}
    >
      {name} <b>{`${entries.length}${hasMore ? '+' : ''}`}</b>
    </button>
  );
  return (
    <>
      <ScreenHeading title="Breaks queue" aside={<EndOfDayButton />}>
        {renderCountButton('Breaks', breaks, queue.next !== null)}
        {renderCountButton('Approval cards', cards, approvals.next !== null)}
        {renderCountButton('Attention', attention, queue.attention.length >= PAGE_SIZE)}
      </ScreenHeading>
      {selectedEntry || allEntries.length > 0 || breaksPagination.pageNumber > 1 || cardsPagination.pageNumber > 1 ? (
        <div className="queue">
          <div className="queue-sidebar">
            <div className="entry-lists">
              <EntryList title="Breaks" entries={breaks} selection={selection}>
                <PaginationControls pagination={breaksPagination} nextCursor={queue.next} itemLabel="breaks" />
              </EntryList>
              <EntryList title="Approval cards" entries={cards} selection={selection}>
                <PaginationControls pagination={cardsPagination} nextCursor={approvals.next} itemLabel="cards" />
              </EntryList>
              <EntryList title="Attention" entries={attention} selection={selection} />
            </div>
            <KeyLegend />
          </div>
          {selectedEntry && <EntryDetail key={selectedEntry.key} entry={selectedEntry} selection={selection} />}
        </div>
      ) : (
        <EmptyState title="Nothing needs you">
          Work that fails a check or draws an objection comes here. End of day runs at {schedule.at} (
          {schedule.timeZone}). <a href="#/offer">Offer a mission</a>, or look through the{' '}
          <a href="#/blotter">blotter</a>.
        </EmptyState>
      )}
    </>
  );
}

export function QueueScreen({ schedule }: Pick<QueueViewProps, 'schedule'>) {
  const breaksPagination = usePagination(PAGE_SIZE);
  const cardsPagination = usePagination(PAGE_SIZE);
  const queueQuery = useApiQuery('breaks', { query: breaksPagination.params }, isQueueEvent);
  const approvalsQuery = useApiQuery(
    'approvals',
    { query: cardsPagination.params },
    matchEventKinds('failure', 'booking', 'card'),
  );
  const data = queueQuery.data && approvalsQuery.data && { queue: queueQuery.data, approvals: approvalsQuery.data };
  return (
    <QueryView query={{ data, error: queueQuery.error ?? approvalsQuery.error }}>
      {(responses) => (
        <QueueView
          {...responses}
          breaksPagination={breaksPagination}
          cardsPagination={cardsPagination}
          schedule={schedule}
        />
      )}
    </QueryView>
  );
}
