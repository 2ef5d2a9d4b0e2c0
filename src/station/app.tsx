import { QueryClientProvider, useQueryClient } from '@tanstack/react-query';
import { type ReactNode, useEffect, useLayoutEffect, useState } from 'react';
import { Route, Router, Switch, useLocation } from 'wouter';
import type { ResponseBody } from '../contract/schemas.ts';
import { subscribeToEventStream } from './api/event-stream.ts';
import { isBlotterEvent } from './api/invalidation.ts';
import { createQueryClient } from './api/query-client.ts';
import { sessionStore } from './api/session.ts';
import { EmptyState, QueryView } from './components/notices.tsx';
import { AppHeader } from './components/shell/app-header.tsx';
import { ServiceWarnings } from './components/shell/service-warnings.tsx';
import { ShortcutStatus } from './components/shell/shortcut-status.tsx';
import { Toast } from './components/shell/toast.tsx';
import { useApiQuery } from './hooks/use-api-query.ts';
import { RoleContext } from './hooks/use-is-operator.ts';
import { useHashPath } from './lib/location.ts';
import { listenForShortcuts } from './lib/shortcuts.ts';
import { BlotterScreen } from './screens/blotter.tsx';
import { HarnessScreen } from './screens/harness.tsx';
import { MissionScreen } from './screens/mission.tsx';
import { OfferScreen } from './screens/offer.tsx';
import { PageDetailScreen } from './screens/page-detail.tsx';
import { PageListScreen } from './screens/page-list.tsx';
import { QueueScreen } from './screens/queue.tsx';
import { RoomsScreen } from './screens/rooms.tsx';
import { SignInScreen } from './screens/sign-in.tsx';
import { SpendScreen } from './screens/spend.tsx';

const Routes = ({ deployment }: { deployment: ResponseBody<'desk'> }) => (
  <Switch>
    <Route path="/">
      <QueueScreen schedule={deployment.endOfDay} />
    </Route>
    <Route path="/blotter">
      <BlotterScreen counts={deployment.counts} />
    </Route>
    <Route path="/missions/:id">{({ id }) => <MissionScreen id={id} />}</Route>
    <Route path="/offer" component={OfferScreen} />
    <Route path="/pages" component={PageListScreen} />
    <Route path="/pages/:id">{({ id }) => <PageDetailScreen id={id} />}</Route>
    <Route path="/harness" component={HarnessScreen} />
    <Route path="/spend" component={SpendScreen} />
    <Route path="/rooms" component={RoomsScreen} />
    <Route>
      <EmptyState title="There is no such screen">
        Go to the <a href="#/">breaks queue</a>.
      </EmptyState>
    </Route>
  </Switch>
);

function SignedInApp() {
  const queryClient = useQueryClient();
  useEffect(() => subscribeToEventStream(queryClient), [queryClient]);
  useLayoutEffect(listenForShortcuts, []);
  const [path] = useLocation();
  const deploymentQuery = useApiQuery('desk', {}, isBlotterEvent);
  return (
    <>
      <AppHeader deployment={deploymentQuery.data} />
      <main key={path}>
        <QueryView query={deploymentQuery}>
          {(deployment) => (
            <RoleContext value={deployment.role}>
              <ServiceWarnings deployment={deployment} />
              <Routes deployment={deployment} />
            </RoleContext>
          )}
        </QueryView>
      </main>
      <Toast />
      <ShortcutStatus />
    </>
  );
}

/** Creates a query cache on mount. Keyed by token, it never shows one session's data to another. */
function Providers({ children }: { children: ReactNode }) {
  const [queryClient] = useState(createQueryClient);
  return (
    <QueryClientProvider client={queryClient}>
      <Router hook={useHashPath}>{children}</Router>
    </QueryClientProvider>
  );
}

export function App() {
  const session = sessionStore.useValue();
  switch (session.state) {
    case 'signing-in':
      return <p className="loading">Signing in…</p>;
    case 'signing-out':
      return <p className="loading">Signing out…</p>;
    case 'signed-out':
      return (
        <Providers>
          <SignInScreen sessionError={session.error} />
        </Providers>
      );
    case 'signed-in':
      return (
        <Providers key={session.token}>
          <SignedInApp />
        </Providers>
      );
  }
}
