import type { ResponseBody } from '../../contract/schemas.ts';
import type { BarSegment } from '../components/stacked-bar.tsx';

export const getPageSegments = ({ matched, breaks, noCounterparty, pending }: ResponseBody<'page'>): BarSegment[] => [
  { name: 'matched', amount: matched, tone: 'success' },
  { name: 'breaks', amount: breaks, tone: 'danger' },
  { name: 'no counterparty', amount: noCounterparty, tone: 'warning' },
  { name: 'pending', amount: pending, tone: 'neutral' },
];

export const getPageTotal = (page: ResponseBody<'page'>): number =>
  getPageSegments(page).reduce((sum, { amount }) => sum + amount, 0);
