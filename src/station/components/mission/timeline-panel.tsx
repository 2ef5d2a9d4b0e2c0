import { formatActivity, formatLanding } from '../../../contract/mission-status.ts';
import type { ResponseBody } from '../../../contract/schemas.ts';
import type { EventBody } from '../../../domain/events/events.ts';
import { matchMissionEvents } from '../../api/invalidation.ts';
import { useApiQuery } from '../../hooks/use-api-query.ts';
import { formatDuration } from '../../lib/format.ts';
import { getTone, Timestamp } from '../labels.tsx';
import { Panel } from '../layout.tsx';
import { QueryView } from '../notices.tsx';

type TimelineEvent = ResponseBody<'events'>['events'][number];

/** Returns an event's description, and the status that selects its tone. */
function describeEvent(timelineEvent: TimelineEvent): [description: string, status?: string] {
  // The contract does not type an event's kind-specific fields; they are those of `EventBody`.
  const event = timelineEvent as TimelineEvent & EventBody;
  switch (event.kind) {
    case 'offer':
      return [`Offered by ${event.offer.by}`];
    case 'deferral':
      return event.deferral ? [`Deferred: ${event.deferral.reason}`, 'deferred'] : ['No longer deferred'];
    case 'grant':
      return [`Slot given to the ${event.seat}`];
    case 'accept':
      return [`Accepted by ${event.mind.model ?? event.mind.kind}`];
    case 'dispatch-opened':
      return [`The ${event.seat} starts`];
    case 'dispatch-closed':
      return [`Run ${event.result}${event.reason ? `: ${event.reason}` : ''}`, event.result];
    case 'activity':
      return [event.activity ? `Is ${formatActivity(event.activity)}` : 'The command ends'];
    case 'completion':
      return ['The doer reports'];
    case 'failure':
      return [`Failed (${event.cause})`, 'failed'];
    case 'booking':
      return [`Booked ${event.status}`, event.status];
    case 'verdict':
      return [`Verdict of ${event.seat}: ${event.verdict}`, event.verdict];
    case 'page':
      return ['Settled at end of day'];
    case 'ruling':
      return [`Ruled ${event.verdict} by ${event.by}${event.note ? `: ${event.note}` : ''}`, event.verdict];
    case 'landing':
      return [`Landing on ${event.branch}: ${formatLanding(event)}`, event.state];
    case 'replayed':
      return [`Replayed as ${event.replay}${event.weakened ? ', on weaker terms' : ''}`];
    case 'card':
      return [`Card ${event.decision} by ${event.by}${event.note ? `: ${event.note}` : ''}`];
    case 'note':
      return [`Note by ${event.by} (${event.action.replaceAll('-', ' ')}): ${event.text}`];
    case 'weakened':
      return [`Weaker than its parent in: ${event.terms.join(', ')}`];
    default:
      return [`${event.kind.replaceAll('-', ' ')}${'by' in event ? ` by ${event.by}` : ''}`];
  }
}

function TimelineItem({ event, startMs }: { event: TimelineEvent; startMs: number }) {
  const [description, status = ''] = describeEvent(event);
  return (
    <li className={getTone(status)}>
      <p>{description}</p>
      <time dateTime={event.at} title={event.at}>
        +{formatDuration(Math.max(0, Date.parse(event.at) - startMs))}
      </time>
    </li>
  );
}

export const TimelinePanel = ({ id, offeredAt }: { id: string; offeredAt: string }) => (
  <Panel title="Timeline" aside={<Timestamp value={offeredAt} />}>
    <QueryView query={useApiQuery('events', { id }, matchMissionEvents(id))}>
      {({ events }) => (
        <ol className="timeline">
          {events.map((event) => (
            <TimelineItem key={event.seq} event={event} startMs={Date.parse(offeredAt)} />
          ))}
        </ol>
      )}
    </QueryView>
  </Panel>
);
