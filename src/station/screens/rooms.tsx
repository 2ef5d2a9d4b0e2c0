import { useState } from 'react';
import type { ResponseBody } from '../../contract/schemas.ts';
import { matchEventKinds } from '../api/invalidation.ts';
import { callApi } from '../api/session.ts';
import { Badge, MissionLink, Timestamp } from '../components/labels.tsx';
import { Panel, ScreenHeading } from '../components/layout.tsx';
import { EmptyState, ErrorNotice, QueryView } from '../components/notices.tsx';
import { showToast } from '../components/shell/toast.tsx';
import { useApiQuery } from '../hooks/use-api-query.ts';
import { useFormMutation } from '../hooks/use-form-mutation.ts';
import { useIsOperator } from '../hooks/use-is-operator.ts';
import { formatCount } from '../lib/format.ts';

const RoomPanel = ({ name, charter, lessonCount, lessons }: ResponseBody<'rooms'>['rooms'][number]) => (
  <Panel
    title={name}
    aside={`${lessons.length < lessonCount ? `the newest ${lessons.length} of ` : ''}${formatCount(lessonCount, 'lesson')}`}
  >
    <p className="panel-body prose muted">{charter}</p>
    {lessons.map(({ text, mission, consequence, at }) => (
      <div key={`${mission} ${text}`} className="panel-body">
        <p className="prose">{text}</p>
        <p className="tags muted">
          <Badge status={consequence} /> <MissionLink missionKey={mission} /> <Timestamp value={at} />
        </p>
      </div>
    ))}
  </Panel>
);

function OpenRoomForm() {
  const [body, setBody] = useState({ name: '', charter: '' });
  const { handleSubmit, isPending, error } = useFormMutation(async () => {
    const { name } = await callApi('openRoom', { body });
    setBody({ name: '', charter: '' });
    showToast(`The room ${name} is open.`);
  });
  return (
    <Panel title="Open a room">
      <form className="form" onSubmit={handleSubmit}>
        <label>
          Name
          <input
            required
            maxLength={64}
            placeholder="payments"
            autoCapitalize="off"
            value={body.name}
            onChange={({ target }) => setBody({ ...body, name: target.value })}
          />
        </label>
        <label>
          Charter <small>the work that belongs here</small>
          <textarea
            required
            rows={4}
            value={body.charter}
            onChange={({ target }) => setBody({ ...body, charter: target.value })}
          />
        </label>
        <ErrorNotice error={error} />
        <button type="submit" className="primary" disabled={isPending}>
          Open room
        </button>
      </form>
    </Panel>
  );
}

export const RoomsScreen = () => (
  <>
    <ScreenHeading title="Rooms">
      A room admits missions that fit its charter, and gives their doers its lessons.
    </ScreenHeading>
    <div className="sidebar-layout">
      <div className="stack">
        <QueryView
          query={useApiQuery('rooms', { query: { limit: 1000 } }, matchEventKinds('room', 'page', 'ruling', 'verdict'))}
        >
          {({ rooms }) =>
            rooms.length > 0 ? (
              rooms.map((room) => <RoomPanel key={room.name} {...room} />)
            ) : (
              <EmptyState title="No standing room">
                Until an operator opens one, each mission has a room of its own, and no lesson is handed on.
              </EmptyState>
            )
          }
        </QueryView>
      </div>
      {useIsOperator() && <OpenRoomForm />}
    </div>
  </>
);
