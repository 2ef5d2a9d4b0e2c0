import type { ResponseBody } from '../../contract/schemas.ts';
import { matchEventKinds } from '../api/invalidation.ts';
import { Badge } from '../components/labels.tsx';
import { Panel, ScreenHeading } from '../components/layout.tsx';
import { EmptyState, QueryView } from '../components/notices.tsx';
import { useApiQuery } from '../hooks/use-api-query.ts';
import { formatCount, formatNumber, formatPercent, formatUsd } from '../lib/format.ts';

const AXIS_TICKS = [0, 0.25, 0.5, 0.75, 1];

const RESOURCE_NAMES: Record<string, string> = { t: 'template', c: 'constitution', r: 'rubric', g: 'grammar' };

const parseStamp = (stamp: string) =>
  [...stamp.matchAll(/(\w)=(\w+)/g)].map(([component, letter = '', hash]) => ({
    component,
    name: RESOURCE_NAMES[letter] ?? letter,
    hash,
  }));
const formatChangedResources = (previous: string, latest: string): string =>
  parseStamp(latest)
    .filter(({ component }) => !previous.includes(component))
    .map(({ name }) => name)
    .join(' and ');

type HarnessGroup = ResponseBody<'harness'>['groups'][number];

function ConfidenceInterval({
  group: {
    matchedRate,
    matchedRateInterval: { low, high },
  },
}: {
  group: HarnessGroup;
}) {
  const toCssPercent = (rate: number) => `${rate * 100}%`;
  return (
    <svg
      className="interval"
      role="img"
      aria-label={`${formatPercent(matchedRate)} matched, between ${formatPercent(low)} and ${formatPercent(high)}`}
    >
      {AXIS_TICKS.map((tick) => (
        <g key={tick}>
          <line x1={toCssPercent(tick)} x2={toCssPercent(tick)} y1="0" y2="28" />
          <text x={toCssPercent(tick)} y="42">
            {formatPercent(tick)}
          </text>
        </g>
      ))}
      <rect x={toCssPercent(low)} width={toCssPercent(high - low)} y="9" height="10" rx="5" />
      <circle cx={toCssPercent(matchedRate)} cy="14" r="6" />
    </svg>
  );
}

function compareIntervals(previous: HarnessGroup['matchedRateInterval'], latest: HarnessGroup['matchedRateInterval']) {
  if (latest.low > previous.high)
    return { tone: 'success', finding: 'The intervals are apart: more work matches now.' };
  if (latest.high < previous.low) return { tone: 'danger', finding: 'The intervals are apart: less work matches now.' };
  return { tone: 'neutral', finding: 'The intervals overlap, so the difference may be chance.' };
}

function HarnessComparison({ previous, latest }: { previous: HarnessGroup; latest: HarnessGroup }) {
  const { tone, finding } = compareIntervals(previous.matchedRateInterval, latest.matchedRateInterval);
  return (
    <p className={`notice ${tone}`}>
      <strong>
        {formatPercent(previous.matchedRate)} matched with the other{' '}
        {formatChangedResources(previous.stamp, latest.stamp)}, and {formatPercent(latest.matchedRate)} with the current
        one.
      </strong>
      <span>{finding} Each group did different missions.</span>
    </p>
  );
}

const HarnessRow = ({ group, isCurrent }: { group: HarnessGroup; isCurrent: boolean }) => (
  <li>
    <div>
      <span className="tags">
        <strong>{formatCount(group.bookings, 'booking')}</strong> {isCurrent && <Badge status="current" />}
      </span>
      {parseStamp(group.stamp).map(({ name, hash }) => (
        <small key={name} className="stamp">
          {name} <code>{hash}</code>
        </small>
      ))}
    </div>
    <ConfidenceInterval group={group} />
    <div>
      <span>
        <strong>{formatPercent(group.matchedRate)}</strong> ({formatPercent(group.matchedRateInterval.low)} to{' '}
        {formatPercent(group.matchedRateInterval.high)})
      </span>
      <small>
        {formatNumber(group.matched)} matched · {formatCount(group.breaks, 'break')} ·{' '}
        {formatCount(group.objections, 'objection')}
      </small>
      <small>cost of a match: {group.matched > 0 ? formatUsd(group.usdPerMatched) : 'none matched'}</small>
    </div>
  </li>
);

function HarnessGroups({ groups, current }: ResponseBody<'harness'>) {
  const previous = groups.at(-2);
  const latest = groups.at(-1);
  if (!latest) {
    return (
      <EmptyState title="No booking to compare yet">
        Edit the constitution or the rubric, and missions from then on form a new group here.
      </EmptyState>
    );
  }
  return (
    <>
      {previous && latest.stamp === current && <HarnessComparison previous={previous} latest={latest} />}
      {latest.stamp !== current && (
        <p className="notice neutral">The current harness, {current}, has no booking yet.</p>
      )}
      <Panel title="Matched rate" aside="with its 95% confidence interval">
        <ul className="chart">
          {groups.map((group) => (
            <HarnessRow key={group.stamp} group={group} isCurrent={group.stamp === current} />
          ))}
        </ul>
      </Panel>
    </>
  );
}

export const HarnessScreen = () => (
  <>
    <ScreenHeading title="Harness">Bookings by the template, constitution and rubric that they ran on.</ScreenHeading>
    <QueryView query={useApiQuery('harness', {}, matchEventKinds('booking', 'verdict', 'page', 'ruling'))}>
      {(response) => <HarnessGroups {...response} />}
    </QueryView>
  </>
);
