import type { ResponseBody } from '../../contract/schemas.ts';
import { matchEventKinds } from '../api/invalidation.ts';
import { EndOfDayButton } from '../components/actions/end-of-day-button.tsx';
import { Timestamp } from '../components/labels.tsx';
import { Panel, ScreenHeading } from '../components/layout.tsx';
import { EmptyState, QueryView, WarningNotice } from '../components/notices.tsx';
import { PaginationControls } from '../components/pagination-controls.tsx';
import { ChartLegend, StackedBar } from '../components/stacked-bar.tsx';
import { useApiQuery } from '../hooks/use-api-query.ts';
import { usePagination } from '../hooks/use-pagination.ts';
import { formatNumber } from '../lib/format.ts';
import { getPageSegments, getPageTotal } from '../lib/page-segments.ts';

const PAGE_SIZE = 30;

function PageRow({ page, total }: { page: ResponseBody<'page'>; total: number }) {
  const segments = getPageSegments(page);
  const totals = segments
    .filter(({ amount }) => amount > 0)
    .map(({ name, amount }) => `${name} ${formatNumber(amount)}`);
  return (
    <li>
      <div>
        <a className="key" href={`#/pages/${page.id}`}>
          {page.id}
        </a>
        <small>
          <Timestamp value={page.at} />, {page.date ? 'scheduled' : 'on request'}
        </small>
      </div>
      <StackedBar segments={segments} total={total} />
      <span className="muted">{totals.join(' · ') || 'nothing to settle'}</span>
      {page.warning && (
        <WarningNotice>
          <strong>{page.warning}</strong>
        </WarningNotice>
      )}
    </li>
  );
}

export function PageListScreen() {
  const pagination = usePagination(PAGE_SIZE);
  const query = useApiQuery('pages', { query: pagination.params }, matchEventKinds('page'));
  return (
    <>
      <ScreenHeading title="Pages" aside={<EndOfDayButton />}>
        What each end of day settled.
      </ScreenHeading>
      <QueryView query={query}>
        {({ pages, next }) =>
          pages[0] ? (
            <Panel title="Newest first" aside={<ChartLegend segments={getPageSegments(pages[0])} />}>
              <ul className="chart">
                {pages.map((page) => (
                  <PageRow key={page.id} page={page} total={Math.max(...pages.map(getPageTotal))} />
                ))}
              </ul>
              <PaginationControls pagination={pagination} nextCursor={next} itemLabel="pages" />
            </Panel>
          ) : (
            <EmptyState title="No page yet">
              End of day writes a page: each reviewed booking is matched, or breaks.
            </EmptyState>
          )
        }
      </QueryView>
    </>
  );
}
