import type { ResponseBody } from '../../../contract/schemas.ts';
import { connectionStore } from '../../api/event-stream.ts';
import { formatDateTime } from '../../lib/format.ts';
import { WarningNotice } from '../notices.tsx';

/** Service-wide faults, shown on every screen: no connection, a paused vendor, or no doer. */
export const ServiceWarnings = ({ deployment }: { deployment: ResponseBody<'desk'> }) => (
  <>
    {connectionStore.useValue() === 'offline' && (
      <WarningNotice>
        xmesh does not answer, so what you see may be out of date. The Station reconnects by itself.
      </WarningNotice>
    )}
    {deployment.pauses.map(({ host, vendor, reason, until }) => (
      <WarningNotice key={`${host} ${vendor}`}>
        {vendor} is paused on {host}
        {until && ` until ${formatDateTime(until)}`}: {reason}
      </WarningNotice>
    ))}
    {!deployment.hosts.some(({ open, doer }) => open && doer) && (
      <WarningNotice>
        No host has a doer, so no mission can be filled. Install Claude Code or Codex, and restart xmesh.
      </WarningNotice>
    )}
  </>
);
