import { useRef } from 'react';
import type { MissionView } from '../../contract/mission-view.ts';
import type { ResponseBody } from '../../contract/schemas.ts';
import { isBlotterEvent } from '../api/invalidation.ts';
import { Badge, Timestamp } from '../components/labels.tsx';
import { DataTable, ScreenHeading } from '../components/layout.tsx';
import { OutcomeBadge } from '../components/mission/outcome-badge.tsx';
import { EmptyState, QueryView } from '../components/notices.tsx';
import { PaginationControls } from '../components/pagination-controls.tsx';
import { useApiQuery } from '../hooks/use-api-query.ts';
import { useDebouncedValue } from '../hooks/use-debounced-value.ts';
import { usePagination } from '../hooks/use-pagination.ts';
import { formatNumber, formatUsd, getFirstLine } from '../lib/format.ts';
import { getMissionHref, setHashSearchParam, useHashSearchParams } from '../lib/location.ts';
import { useShortcuts } from '../lib/shortcuts.ts';

const PAGE_SIZE = 50;

function MissionRow({ mission }: { mission: MissionView }) {
  const { key, checks, cost } = mission;
  const isGraded = checks.some(({ passed }) => passed !== null);
  return (
    <tr>
      <td className="primary-cell">
        <a href={getMissionHref(key)}>{getFirstLine(mission.intent)}</a>
      </td>
      <td className="muted">
        <code>{key.replace('mission-', '')}</code>
      </td>
      <td>
        <Badge status={mission.status} />
      </td>
      <td>
        <OutcomeBadge mission={mission} />
      </td>
      <td className="numeric">{isGraded && `${checks.filter(({ passed }) => passed).length}/${checks.length}`}</td>
      <td className={cost.usd === null ? 'numeric muted' : 'numeric'}>{mission.doer && formatUsd(cost.usd)}</td>
      <td className="muted">{mission.by}</td>
      <td className="muted">
        <Timestamp value={mission.offeredAt} />
      </td>
    </tr>
  );
}

function BlotterFilters({ counts }: { counts: ResponseBody<'desk'>['counts'] }) {
  const searchParams = useHashSearchParams();
  const searchInputRef = useRef<HTMLInputElement>(null);
  useShortcuts({ '/': () => searchInputRef.current?.focus() });
  const totalCount = Object.values(counts).reduce((sum, count) => sum + count, 0);
  return (
    <search className="filters">
      <input
        ref={searchInputRef}
        type="search"
        aria-keyshortcuts="/"
        aria-label="Search"
        placeholder="Search key or intent"
        maxLength={200}
        value={searchParams.get('q') ?? ''}
        onChange={(event) => setHashSearchParam('q', event.target.value)}
      />
      <input
        aria-label="Offered by"
        placeholder="Offered by"
        value={searchParams.get('by') ?? ''}
        onChange={(event) => setHashSearchParam('by', event.target.value)}
      />
      <div>
        {Object.entries({ '': totalCount, ...counts }).map(([status, count]) => (
          <button
            key={status}
            type="button"
            className="count-button"
            aria-pressed={status === (searchParams.get('status') ?? '')}
            onClick={() => setHashSearchParam('status', status)}
          >
            {status || 'all'} <b>{formatNumber(count)}</b>
          </button>
        ))}
      </div>
    </search>
  );
}

const EmptyBlotter = ({ isFiltered }: { isFiltered: boolean }) =>
  isFiltered ? (
    <EmptyState title="No mission matches">
      Search looks in the key and the start of the intent. <a href="#/blotter">Clear the filters</a>.
    </EmptyState>
  ) : (
    <EmptyState title="The blotter is empty">
      <a href="#/offer">Offer the first mission</a>, and follow it here.
    </EmptyState>
  );

export function BlotterScreen({ counts }: { counts: ResponseBody<'desk'>['counts'] }) {
  const filters = useDebouncedValue(useHashSearchParams().toString());
  const { q: searchText, by: offeredBy, status } = Object.fromEntries(new URLSearchParams(filters));
  const pagination = usePagination(PAGE_SIZE, filters);
  const query = useApiQuery(
    'missions',
    { query: { q: searchText, by: offeredBy, status, ...pagination.params } },
    isBlotterEvent,
  );
  return (
    <>
      <ScreenHeading title="Blotter">Every mission, newest first.</ScreenHeading>
      <BlotterFilters counts={counts} />
      <QueryView query={query}>
        {({ commissions, next }) => (
          <>
            {commissions.length > 0 ? (
              <div className="panel responsive-table">
                <DataTable columns={['Mission', 'Key', 'Status', 'Outcome', '#Checks', '#Cost', 'By', 'Offered']}>
                  {commissions.map((mission) => (
                    <MissionRow key={mission.key} mission={mission} />
                  ))}
                </DataTable>
              </div>
            ) : (
              <EmptyBlotter isFiltered={filters !== ''} />
            )}
            <PaginationControls pagination={pagination} nextCursor={next} itemLabel="missions" />
          </>
        )}
      </QueryView>
    </>
  );
}
