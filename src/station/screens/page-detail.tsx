import { matchNoMessage } from '../api/invalidation.ts';
import { Badge, MissionLink, Timestamp } from '../components/labels.tsx';
import { DataTable, DescriptionList, Panel, ScreenHeading } from '../components/layout.tsx';
import { QueryView, WarningNotice } from '../components/notices.tsx';
import { PaginationControls } from '../components/pagination-controls.tsx';
import { StackedBar } from '../components/stacked-bar.tsx';
import { useApiQuery } from '../hooks/use-api-query.ts';
import { usePagination } from '../hooks/use-pagination.ts';
import { formatNumber } from '../lib/format.ts';
import { getPageSegments, getPageTotal } from '../lib/page-segments.ts';

const PAGE_SIZE = 50;

function PageLines({ id }: { id: string }) {
  const pagination = usePagination(PAGE_SIZE);
  return (
    <QueryView query={useApiQuery('pageLines', { id, query: pagination.params }, matchNoMessage)}>
      {({ lines, next }) =>
        lines.length > 0 && (
          <div className="panel responsive-table">
            <DataTable columns={['Mission', 'Outcome', 'Reason', 'Doer']}>
              {lines.map(({ key, outcome, reason, paid }) => (
                <tr key={key}>
                  <td>
                    <MissionLink missionKey={key} />
                  </td>
                  <td>
                    <Badge status={outcome} />
                  </td>
                  <td className="primary-cell">{reason}</td>
                  <td className="muted">{paid ? 'paid' : 'not paid'}</td>
                </tr>
              ))}
            </DataTable>
            <PaginationControls pagination={pagination} nextCursor={next} itemLabel="lines" />
          </div>
        )
      }
    </QueryView>
  );
}

export const PageDetailScreen = ({ id }: { id: string }) => (
  <QueryView query={useApiQuery('page', { id }, matchNoMessage)}>
    {(page) => (
      <>
        <ScreenHeading title={page.id}>
          <Timestamp value={page.at} />, {page.date ? `scheduled for ${page.date}` : 'on request'}
        </ScreenHeading>
        {page.warning && (
          <WarningNotice>
            <strong>{page.warning}</strong>
          </WarningNotice>
        )}
        <Panel title="Totals">
          <div className="panel-body">
            <dl className="totals">
              {getPageSegments(page).map(({ name, amount, tone }) => (
                <div key={name} className={tone}>
                  <dt>{name}</dt>
                  <dd>{formatNumber(amount)}</dd>
                </div>
              ))}
            </dl>
            <StackedBar segments={getPageSegments(page)} total={getPageTotal(page)} />
          </div>
          <DescriptionList
            items={{
              Note: page.note && `${page.note.by}: ${page.note.text}`,
              Checkpoint: <code>{page.checkpoint}</code>,
            }}
          />
        </Panel>
        <PageLines id={id} />
      </>
    )}
  </QueryView>
);
