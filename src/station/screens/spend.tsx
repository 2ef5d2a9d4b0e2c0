import type { ResponseBody } from '../../contract/schemas.ts';
import { matchEventKinds } from '../api/invalidation.ts';
import { Badge, MissionLink, Timestamp } from '../components/labels.tsx';
import { DataTable, Panel, ScreenHeading } from '../components/layout.tsx';
import { QueryView } from '../components/notices.tsx';
import { PaginationControls } from '../components/pagination-controls.tsx';
import { ChartLegend, StackedBar } from '../components/stacked-bar.tsx';
import { useApiQuery } from '../hooks/use-api-query.ts';
import { usePagination } from '../hooks/use-pagination.ts';
import { formatDateTime, formatDuration, formatNumber, formatUsd } from '../lib/format.ts';

const PAGE_SIZE = 25;
const CHARGED_SEGMENT = { name: 'charged', tone: 'info' };
const RESERVED_SEGMENT = { name: 'reserved', tone: 'neutral' };
const isSpendEvent = matchEventKinds(
  'grant',
  'dispatch-opened',
  'dispatch-closed',
  'verdict',
  'booking',
  'budget',
  'release',
);

function PairBudgetRow({
  channel,
  pair,
  spentUsd,
  reservedUsd,
  limitUsd,
  until,
}: ResponseBody<'budget'>['pairs'][number]) {
  const segments = [
    { ...CHARGED_SEGMENT, amount: spentUsd },
    { ...RESERVED_SEGMENT, amount: reservedUsd },
  ];
  return (
    <li>
      <div>
        <strong>{pair.join(' ↔ ')}</strong>
        <small>{channel}</small>
      </div>
      <StackedBar segments={segments} total={Math.max(limitUsd, spentUsd + reservedUsd)} marker={limitUsd} />
      <div>
        <span className="tags">
          <span>
            <strong>{formatUsd(spentUsd)}</strong> of {formatUsd(limitUsd)}
          </span>{' '}
          {until && <Badge status="held" />}
        </span>
        {reservedUsd > 0 && <small>{formatUsd(reservedUsd)} reserved</small>}
        {until && <small>its next mission starts {formatDateTime(until)}</small>}
      </div>
    </li>
  );
}

const BudgetPanel = () => (
  <QueryView query={useApiQuery('budget', {}, isSpendEvent)}>
    {({ pairs, windowMs }) => (
      <Panel
        title={`Loop budget, over the last ${formatDuration(windowMs)}`}
        aside={<ChartLegend segments={[CHARGED_SEGMENT, RESERVED_SEGMENT]} />}
      >
        <ul className="chart">
          {pairs.map((pair) => (
            <PairBudgetRow key={`${pair.channel} ${pair.pair}`} {...pair} />
          ))}
        </ul>
        {pairs.length === 0 && (
          <p className="panel-body muted">
            No agent has spent in this window. The budget holds only missions that agents offer.
          </p>
        )}
      </Panel>
    )}
  </QueryView>
);

const DispatchRow = ({ entry }: { entry: ResponseBody<'dispatches'>['dispatches'][number] }) => (
  <tr>
    <td>{entry.task ? <MissionLink missionKey={entry.task} /> : 'no mission'}</td>
    <td>
      {entry.role} {(entry.refused || entry.failed) && <Badge status={entry.refused ? 'refused' : 'failed'} />}
    </td>
    <td className="muted">{entry.model ?? entry.adapter}</td>
    <td className="numeric muted">{formatNumber(entry.tokens_in)}</td>
    <td className="numeric muted">{formatNumber(entry.tokens_out)}</td>
    <td className="numeric">{formatUsd(entry.cost_usd)}</td>
    <td className="numeric muted">{entry.at && <Timestamp value={entry.at} />}</td>
  </tr>
);

function LedgerPanel() {
  const pagination = usePagination(PAGE_SIZE);
  return (
    <Panel title="Dispatch ledger" aside="every run of a mind, newest first">
      <QueryView query={useApiQuery('dispatches', { query: pagination.params }, isSpendEvent)}>
        {({ dispatches, next }) =>
          dispatches.length > 0 ? (
            <div className="scroll-x ledger">
              <DataTable columns={['Mission', 'Role', 'Mind', '#Tokens in', '#Tokens out', '#Cost', '#When']}>
                {[...dispatches.entries()].map(([index, entry]) => (
                  <DispatchRow key={index} entry={entry} />
                ))}
              </DataTable>
              <PaginationControls pagination={pagination} nextCursor={next} itemLabel="dispatches" />
            </div>
          ) : (
            <p className="panel-body muted">No mind has run yet.</p>
          )
        }
      </QueryView>
    </Panel>
  );
}

export const SpendScreen = () => (
  <>
    <ScreenHeading title="Spend">What agents may spend on each other, and what every run cost.</ScreenHeading>
    <BudgetPanel />
    <LedgerPanel />
  </>
);
