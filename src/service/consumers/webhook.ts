import pRetry from 'p-retry';
import type { CoordinatorContext } from '../../commands/context.ts';
import { getErrorMessage } from '../../common/errors.ts';
import { truncateMiddle } from '../../common/text/truncate.ts';
import { type BlotterEvent, formatPageId } from '../../domain/events/events.ts';
import { getBreakReason } from '../../domain/settlement/preconditions.ts';
import { sendRequest } from '../http/outbound-http.ts';
import type { EventConsumer } from './event-consumer.ts';

const REQUEST_TIMEOUT_MS = 10_000;
const MIN_RETRY_DELAY_MS = 500;
const MAX_RETRY_DELAY_MS = 5 * 60_000;
const RETRY_PERIOD_MS = 24 * 60 * 60 * 1000;
const MAX_TEXT_LENGTH = 2000;

/**
 * Returns the notification text for an event, or null. A ruling or verdict is reported only if it causes a late break.
 */
function formatNotification({ seq, mission: key, body }: BlotterEvent): string | null {
  switch (body.kind) {
    case 'page': {
      const counts = `${body.breaks} break(s), ${body.matched} matched, ${body.noCounterparty} with no counterparty`;
      return body.breaks > 0 || body.warning
        ? `End of day, ${formatPageId(seq)}: ${counts}. ${body.warning ? `${body.warning} ` : ''}See: xmesh breaks`
        : null;
    }
    case 'booking':
      if (body.cause === 'capability') return `Approval card: ${key} needs ${body.capability}. See: xmesh breaks`;
      return body.cause && `Root cause: ${key} (${body.cause}): ${body.reason}. See: xmesh rca ${key}`;
    case 'ruling':
      return body.verdict === 'dismissed' ? `Late break: ${key}` : null;
    case 'verdict':
      return body.late && body.verdict === 'object' ? `Late break: ${key}` : null;
    case 'pause':
      return body.until === null
        ? `Failed login: missions for ${body.vendor} wait for ${body.reason}. See: xmesh doctor`
        : null;
    case 'budget':
      return body.tripped
        ? `Budget tripped: ${body.pair.join(' and ')} in ${body.channel}, until ${body.until}.`
        : null;
    default:
      return null;
  }
}

// Slack parses these characters as markup, which would let an agent's text mention users or forge a link.
const escapeSlackText = (text: string) => text.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');

/**
 * Status 0 means no response. It uses `setTimeout`, since Node 20 can garbage-collect a timeout in `AbortSignal.any`.
 */
async function postJson(
  url: string,
  body: string,
  shutdownSignal: AbortSignal,
): Promise<{ status: number; cause: string }> {
  const abortController = new AbortController();
  const abort = () => abortController.abort();
  const timer = setTimeout(abort, REQUEST_TIMEOUT_MS);
  shutdownSignal.addEventListener('abort', abort);
  try {
    const headers = { 'content-type': 'application/json' };
    return await sendRequest(
      url,
      { method: 'POST', headers, body, signal: abortController.signal, redirect: 'manual', env: process.env },
      async (response) => {
        await response.body?.cancel();
        return { status: response.status, cause: `status ${response.status}` };
      },
    );
  } catch (error) {
    return { status: 0, cause: getErrorMessage(error) };
  } finally {
    clearTimeout(timer);
    shutdownSignal.removeEventListener('abort', abort);
  }
}

const isRetryableStatus = (status: number): boolean =>
  status === 0 || status === 408 || status === 429 || status >= 500;

export function createWebhookConsumer(
  { blotter, team, redact, log }: CoordinatorContext,
  url: string,
  shutdownSignal: AbortSignal,
): EventConsumer {
  async function deliverNotification(text: string, deadlineMs: number): Promise<void> {
    const body = JSON.stringify({
      text: escapeSlackText(truncateMiddle(redact(`xmesh ${team}: ${text}`), MAX_TEXT_LENGTH)),
      mrkdwn: false,
    });
    async function attemptDelivery(attemptNumber: number): Promise<void> {
      const { status, cause } = await postJson(url, body, shutdownSignal);
      if (status >= 200 && status < 300) return;
      shutdownSignal.throwIfAborted();
      if (!isRetryableStatus(status) || Date.now() > deadlineMs) {
        log.error({ cause, text }, 'XMESH_NOTIFY_URL refused a notification');
        return;
      }
      if (attemptNumber === 1) log.warn({ cause }, 'a notification to XMESH_NOTIFY_URL failed and will be retried');
      throw new Error(`POST to XMESH_NOTIFY_URL failed: ${cause}`);
    }
    await pRetry(attemptDelivery, {
      retries: Infinity,
      minTimeout: MIN_RETRY_DELAY_MS,
      maxTimeout: MAX_RETRY_DELAY_MS,
      signal: shutdownSignal,
    });
  }

  return {
    name: 'webhook',
    kinds: ['page', 'booking', 'ruling', 'verdict', 'pause', 'budget'],
    shouldHandle: (event) => formatNotification(event) !== null,
    async handleEvent(event) {
      let text = formatNotification(event) ?? '';
      if (event.body.kind === 'ruling' || event.body.kind === 'verdict') {
        const mission = await blotter.queries.findMission(event.mission ?? '');
        if (mission?.queued !== 'late') return;
        text += `: ${getBreakReason(mission)}. See: xmesh breaks`;
      }
      await deliverNotification(text, Date.parse(event.at) + RETRY_PERIOD_MS);
    },
  };
}
