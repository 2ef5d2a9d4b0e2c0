import type { ReactNode } from 'react';
import { ApiError } from '../../contract/client.ts';
import type { QueryResult } from '../hooks/use-api-query.ts';

/** Omits a hint that names an API route, which a browser user cannot call. */
function ErrorHint({ error: { code, hint } }: { error: ApiError['error'] }) {
  if (code === 'no-such-mission') return <a href="#/blotter">Look for it on the blotter</a>;
  if (code === 'no-such-page') return <a href="#/pages">See the pages</a>;
  return hint && !/\b(GET|POST) \/api\//.test(hint) && <span>{hint}</span>;
}

export function ErrorNotice({ error }: { error: Error | null | undefined }) {
  if (!error) return null;
  return (
    <div className="notice danger" role="alert">
      <strong>{error.message}</strong>
      {error instanceof ApiError && <ErrorHint error={error.error} />}
    </div>
  );
}

export const WarningNotice = ({ children }: { children: ReactNode }) => (
  <p className="notice warning" role="status">
    {children}
  </p>
);

export const EmptyState = ({ title, children }: { title: string; children: ReactNode }) => (
  <div className="empty">
    <h2>{title}</h2>
    <p>{children}</p>
  </div>
);

type QueryViewProps<Data> = { query: QueryResult<Data>; children: (data: Data) => ReactNode };

/** Renders a query's state. If the service is unreachable, the last data stays and `ServiceWarnings` reports it once. */
export function QueryView<Data>({ query: { data, error }, children }: QueryViewProps<Data>) {
  if (data === undefined) return error ? <ErrorNotice error={error} /> : <p className="loading">Loading…</p>;
  const isOffline = error instanceof ApiError && error.status === 0;
  return (
    <>
      {!isOffline && <ErrorNotice error={error} />}
      {children(data)}
    </>
  );
}
