import { callApi } from '../../api/session.ts';
import { useIsOperator } from '../../hooks/use-is-operator.ts';
import { formatCount, formatNumber } from '../../lib/format.ts';
import { showToast } from '../shell/toast.tsx';
import { ActionButtons, type StationAction } from './action-buttons.tsx';

const END_OF_DAY_ACTION: StationAction = {
  label: 'Run end of day',
  shortcut: ':eod',
  consequence: 'Every reviewed booking is settled on a new page: matched work is paid, and breaks join the queue.',
  noteHint: 'optional, shown on the page',
  async run({ note, idempotencyKey }) {
    const { id, matched, breaks, noCounterparty, warning } = await callApi('endOfDay', {
      idempotencyKey,
      body: { note },
    });
    const totals = `${formatNumber(matched)} matched, ${formatCount(breaks, 'break')}, ${formatNumber(noCounterparty)} with no counterparty`;
    showToast(`${id}: ${totals}.`, `#/pages/${id}`, warning ? [warning] : []);
  },
};

export const EndOfDayButton = () => useIsOperator() && <ActionButtons actions={[END_OF_DAY_ACTION]} subject="" />;
